import re

import pytest
import yaml

from activeimg import UserError, load_config
from activeimg.hardware.scope import ScopeConfig, load_scope
from activeimg.runs.config import Config
from activeimg.runs.resolve import check_settings, dotted_keys, nest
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
        ("budget: 0", "budget is 0: it must be at least 1"),
        ("budget:", "budget is empty: it must be a whole number"),
        ("wandb: yes", "wandb is True: it must be a section of keys and values"),
        ("leds: {offset_mm: [1]}", r"leds.offset_mm is \[1\]: it must be a longer list"),
        ("leds: {offset_mm: [1, x]}", "A value in leds.offset_mm is 'x': it must be a number"),
        ("light: {colour: red}", "it must be a whole number, or 'all' or 'in-turn'"),
        ("training: {5: 1}", "Unknown setting 'training.5'"),
        ("wandbb:", "Did you mean 'wandb'"),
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


def sections(kind):
    return sorted({key.rpartition(".")[0] for key in dotted_keys(kind)} - {""})


def test_an_empty_section_is_absent_and_keeps_the_presets_values(tmp_path):
    file, expected = tmp_path / "mine.yaml", load_config("mnist-leds", policy="fixed")
    others = "by_policy", "by_learner", "by_policy.fixed", "by_policy.fixed.training"
    others += "by_learner.a2c.stop", "reward.error_costs", "light.patterns", "leds.wavelengths_nm"
    for key in (*sections(Config), *others):
        file.write_text(yaml.dump({"preset": "mnist-leds", **nest(key, None)}), encoding="utf-8")
        assert load_config(file, policy="fixed") == expected, key


def test_an_empty_section_of_a_scope_file_is_absent(tmp_path):
    file, device = tmp_path / "scope.yaml", "micro_manager:\n  config: my.cfg\n"
    file.write_text(device, encoding="utf-8")
    expected = load_scope(file)
    empty = (f"{key}:" for key in sections(ScopeConfig) if key != "micro_manager")
    for text in ("  presets:", "  ignore_shutters:", *empty):
        file.write_text(device + text, encoding="utf-8")
        assert load_scope(file) == expected, text


@pytest.mark.parametrize("kind", [Config, ScopeConfig])
def test_no_wrong_value_is_explained_in_pydantics_words(kind):
    theirs = r"Input|should|valid |instance|Config\b|Tuple|Field|required|function-|pydantic"
    for key in dotted_keys(kind):
        for value in (None, "x", -1.5, 10**30, [], [None], [[1, "x"]], {"x": [1]}, {3: 3}):
            try:
                check_settings(kind, nest(key, value))
            except UserError as error:
                assert not re.search(theirs, str(error)), (key, value)


def test_a_resolved_configuration_keeps_each_policys_tuning():
    adaptive, fixed = (load_config("images", policy=name) for name in ("adaptive", "fixed"))
    assert adaptive.training != fixed.training
    assert load_config(adaptive, policy="fixed") == fixed
    assert load_config(fixed, policy="adaptive") == adaptive
