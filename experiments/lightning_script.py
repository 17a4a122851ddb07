"""Train with a stock Trainer: `python experiments/lightning_script.py IMAGES RUN`."""

import sys

import lightning

import activeimg

if __name__ == "__main__":
    config = activeimg.load_config("images", data=sys.argv[1])
    data = activeimg.SpecimenDataModule(config)
    model = activeimg.ActorCritic(config, data.summary)
    trainer = lightning.Trainer(max_epochs=30, devices=1, gradient_clip_val=5)
    trainer.fit(model, data)
    trainer.test(model, data)
    activeimg.save_run(sys.argv[2], model, data)
