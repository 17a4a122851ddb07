import pytest

from activeimg import UserError, load_config
from activeimg.tasks.preset_files import preset_names


@pytest.mark.parametrize("preset", preset_names())
def test_a_preset_uses_a_cnn_and_gives_every_policy_the_same_task(preset):
    policies = load_config(preset).policies
    configs = [load_config(preset, policy=policy) for policy in policies]
    assert [config.policy for config in configs] == list(policies)
    for config in configs:
        assert config.agent.encoder == "cnn"
        for key in ("data", "budget", "sensor", "agent", "stop", "light", "camera"):
            assert getattr(config, key) == getattr(configs[0], key)


def test_overrides_beat_the_file_which_beats_its_preset(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text(
        "preset: mnist-cluttered\nbudget: 2\nseed: 5\ndata: {path: digits}\n"
        "training: {learning_rate: 1e-4, entropy: 0.3}\n"
        "by_policy: {fixed: {training: {entropy: 0.4, batch_size: 7}}}\n",
        encoding="utf-8-sig",
    )
    config = load_config(file, seed=0, overrides={"sensor.patch": 6})
    assert (config.seed, config.budget, config.sensor.patch, config.sensor.scales) == (0, 2, 6, 3)
    assert (config.training.learning_rate, config.training.entropy) == (1e-4, 0.3)
    assert config.data.path == str(tmp_path / "digits")

    fixed = load_config(file, policy="fixed", overrides={"training.batch_size": 9})
    assert (fixed.training.entropy, fixed.training.batch_size) == (0.4, 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensor: {pach: 4}", "'sensor.pach'. Did you mean 'sensor.patch'"),
        ("episodes: 4", "Did you mean 'training.episodes'"),
        ("by_policy: {fixed: {budgt: 2}}", "Did you mean 'budget'"),
        ("by_policy: {fixd: {}}", "'fixd'"),
        ("budget: 0", "budget is 0: it should be greater than or equal to 1"),
        ("budget: many", "budget is 'many'"),
        ("sensor: {preview: 0}", "sensor.preview is 0"),
        ("training: {learning_rate: .nan}", "training.learning_rate is nan"),
        ("data: {test_fraction: 0.9}", "add up to"),
        ("preset: mnist", "preset in .*mine.yaml"),
        ("budget: [", "mine.yaml is not valid YAML"),
        ("- budget", "mine.yaml must hold keys"),
        ("budget: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_mistake_names_its_key_or_file(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "mine.yaml")


def test_a_resolved_configuration_keeps_each_policys_tuning():
    adaptive, fixed = (load_config("images", policy=name) for name in ("adaptive", "fixed"))
    assert adaptive.training != fixed.training
    assert load_config(adaptive, policy="fixed") == fixed
    assert load_config(fixed, policy="adaptive") == adaptive
