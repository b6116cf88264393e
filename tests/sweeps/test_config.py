import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.sweeps.config import QUICK, Config, read_config

CLEAN = "methods: [sgd, adam]\nrates: [0.001, 0.01, 0.1]\nseeds: 2\nsteps: 1000\nbatch_size: full\n"
EXPECTED = Config(
    shocks=(), methods=("sgd", "adam"), rates=(0.001, 0.01, 0.1), seeds=(0, 1), steps=1000, batch_size=None
)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "my study.yaml").write_bytes(text.encode())
        return read_config(tmp_path / "my study.yaml", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[sgd, adam]", "\n  - Adam\n  - SGD"),
        CLEAN.replace("[0.001, 0.01, 0.1]", "[.1, 1e-3, 1E-2]"),
        CLEAN.replace("[0.001, 0.01, 0.1]", "{from: 1e-3, to: 0.1, per_decade: 1}"),
        CLEAN.replace("seeds: 2", "seeds: [1, 0]").replace("1000", "1e3"),
        EXPECTED.to_json(),
    ],
)
def test_spellings_give_the_same_config(read, text):
    assert read(text) == EXPECTED


def test_what_is_left_out_comes_from_the_default_or_the_quick_study(read):
    assert read("{}") == read_config() == Config()
    assert read("steps: 7", quick=True).hidden == QUICK.hidden
    assert read("steps: 7", quick=True).steps == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("step: 5", "did you mean 'steps'"),
        ("hidden: 9", "given twice"),
        ("methods: [adma]", "did you mean 'adam'"),
        ("methods: sgd, adam", "in brackets"),
        ("methods: []", "between 1 and"),
        ("rates: [0,1, 0,3]", "decimal comma"),
        ("rates: 0,1", "decimal point"),
        ("rates: [0.1, 1e-1]", "given twice"),
        ("rates: [nan]", "must be between"),
        ("rates: {from: 1, to: 0.1}", "above 'from'"),
        ("rates: {from: 1e-9, to: 1e9, per_decade: 100}", "limit of 200"),
        ("steps: 1.000", "two ways"),
        ("steps: 2.5", "whole number"),
        ("steps: 2k", "expected a number"),
        ("steps:", "found nothing"),
        ("seeds: 0", r"write \[0\]"),
        ("seeds: 1e9", "1,000"),
        ("model: models.py:build", "module:function"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, line, message):
    with pytest.raises(InputError, match=f"my study.yaml, line 2.*{message}"):
        read(f"hidden: 8\n{line}\n")


def test_an_empty_file_does_not_start_the_default_study(read):
    with pytest.raises(InputError, match="is empty"):
        read("# nothing yet\n")


def test_a_grid_past_the_limit_is_refused():
    with pytest.raises(InputError, match="past the limit"):
        read_config({"seeds": 1000, "steps": 10**6})
