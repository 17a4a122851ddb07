"""The tasks as Gymnasium environments. Importing this registers them."""

import gymnasium

for _name in ("Patches", "Leds"):
    gymnasium.register(
        f"activeimg/{_name}-v0",
        entry_point="activeimg.gym.acquisition:AcquisitionEnv",
        vector_entry_point="activeimg.gym.acquisition:AcquisitionVectorEnv",
        kwargs={"kind": _name.lower()},
    )
gymnasium.register("activeimg/Endoscope-v0", entry_point="activeimg.gym.endoscope:EndoscopeEnv")
