import contextlib
import json
import re
import shutil
import signal
import textwrap
import warnings
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

from keras_prep import MaskZero, cli, dl4j
from tests.dl4j.files import entries_of
from tests.dl4j.recordings import Recording
from tests.support import assert_close, random

ORACLE = Path(__file__).parent / "oracle"
NETWORKS = ORACLE / "recordings" / "networks"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(NETWORKS / "updater_adam.zip", "net.zip")
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*arguments):
        try:
            status = cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def files():
    return sorted(path.name for path in Path().iterdir())


def rewrite(source, target, entry, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name == entry else old.read(name))


def save(*stack, shape=(None, 4)):
    keras.Sequential([keras.Input(shape), *stack]).save("model.keras")
    return "model.keras"


@pytest.mark.parametrize("command", [[], ["convert"], ["inspect"], ["verify"], ["check"]])
def test_help(run, command):
    status, out, _ = run(*command, "--help")
    assert status == 0
    assert ("Exit status" if command else "convert") in out


@pytest.mark.filterwarnings("error:Skipping variable loading")
def test_convert_writes_the_network(run):
    status, out, _ = run("convert", "net.zip", "net.keras")
    assert (status, files()) == (0, ["net.keras", "net.zip"])
    assert "Wrote net.keras" in out
    converted, loaded = keras.saving.load_model("net.keras"), dl4j.load_model("net.zip")
    x = random(2, *loaded.inputs[0].shape[1:])
    assert_close(converted(x), loaded(x))
    assert_close(converted.optimizer.variables, loaded.optimizer.variables, 0)


def test_convert_passes_on_its_options(run, monkeypatch):
    given = {}
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
    monkeypatch.setattr(dl4j, "load_model", lambda path, **options: given.update(options) or model)
    flags = "--channels-last --masks --no-normalize --no-compile --dl4j-version 1.0.0-beta7"
    shapes = ["--input-shape", "(3, None)", "--input-shape", "5"]
    assert run("convert", "net.zip", "net.keras", *flags.split(), *shapes)[0] == 0
    assert given == {
        "channels_last": True,
        "masks": True,
        "normalize": False,
        "compile": False,
        "dl4j_version": "1.0.0-beta7",
        "input_shape": [(3, None), (5,)],
    }


def test_convert_goes_back_to_the_file_that_it_came_from(run):
    assert run("convert", "net.zip", "net.keras", "--channels-last")[0] == 0
    status, out, err = run("convert", "net.keras", "back.zip")
    assert (status, "restoreMultiLayerNetwork" in out, err) == (0, True, "")
    assert entries_of("back.zip") == entries_of("net.zip")


def test_convert_writes_a_keras_model_for_dl4j_or_says_why_not(run):
    assert run("convert", save(layers.LSTM(3)), "model.zip")[0] == 0
    assert dl4j.inspect_model("model.zip").parameters == 96
    status, _, err = run("convert", save(layers.GRU(3, name="gru")), "model.zip", "--force")
    assert (status, "'gru'" in err, "ONNX" in err) == (2, True, True)
    assert dl4j.inspect_model("model.zip").parameters == 96
    assert files() == ["model.keras", "model.zip", "net.zip"]


def test_convert_overwrites_only_with_force(run):
    Path("net.keras").write_text("precious")
    status, _, err = run("convert", "net.zip", "net.keras")
    assert (status, Path("net.keras").read_text()) == (2, "precious")
    assert "--force" in err
    assert run("convert", "net.zip", "net.keras", "--force")[0] == 0
    assert zipfile.is_zipfile("net.keras")


def test_convert_never_overwrites_its_source(run):
    Path("net.zip").rename("net.keras")
    assert run("convert", "net.keras", "./net.keras", "--force")[0] == 2
    assert "configuration.json" in zipfile.ZipFile("net.keras").namelist()


@pytest.mark.parametrize(("error", "status"), [(OSError("disk full"), 2), (KeyboardInterrupt, 130)])
def test_a_failed_write_leaves_the_old_file(run, monkeypatch, error, status):
    def save_half(self, path):
        Path(path).write_text("half")
        raise error

    Path("net.keras").write_text("precious")
    monkeypatch.setattr(keras.Model, "save", save_half)
    assert run("convert", "net.zip", "net.keras", "--force")[0] == status
    assert (files(), Path("net.keras").read_text()) == (["net.keras", "net.zip"], "precious")


def test_a_file_that_appears_during_the_conversion_is_kept(run, monkeypatch):
    monkeypatch.setattr(keras.Model, "save", lambda *_: Path("net.keras").write_text("precious"))
    status, _, err = run("convert", "net.zip", "net.keras")
    assert (status, Path("net.keras").read_text()) == (2, "precious")
    assert "--force" in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("fate", ["raised", "swallowed", "turned into an error"])
def test_a_signal_leaves_the_old_file_and_nothing_else(run, monkeypatch, request, number, fate):
    # A shell's background job starts with SIGINT ignored, which the command respects.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def save(self, path):
        Path(path).write_text("new")
        try:
            signal.raise_signal(number)
        except KeyboardInterrupt:
            signal.raise_signal(number)  # an impatient second one, during a clean-up
            if fate == "raised":
                raise
            if fate != "swallowed":
                raise RuntimeError("cannot save") from None

    Path("net.keras").write_text("precious")
    monkeypatch.setattr(keras.Model, "save", save)
    handler = signal.getsignal(number)
    assert run("convert", "net.zip", "net.keras", "--force", "--no-compile")[:2] == (
        128 + number,
        "",
    )
    assert (files(), Path("net.keras").read_text()) == (["net.keras", "net.zip"], "precious")
    assert signal.getsignal(number) is handler


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("command", "status"), [("convert net.zip a.keras", 0), ("inspect net.zip", 2)]
)
def test_a_full_standard_output_fails_only_a_command_whose_job_is_to_print(run, command, status):
    with open("/dev/full", "w") as full, contextlib.redirect_stdout(full):  # Closing flushes again.
        found, _, err = run(*command.split())
    assert (found, "No space left" in err) == (status, True)
    assert ("Wrote a.keras" in err) == zipfile.is_zipfile("a.keras") == (status == 0)


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize(
    ("messages", "printed"),
    [
        (["One.", "One."], "keras-prep: warning: One.\n"),
        (["One:\n  a", "Two."], "keras-prep: 2 warnings:\n- One:\n    a\n- Two.\n"),
    ],
)
def test_warnings_are_listed(run, monkeypatch, messages, printed):
    def load_model(path, **options):
        for message in messages:
            warnings.warn(message, stacklevel=1)
        raise ValueError("Bad.")

    monkeypatch.setattr(dl4j, "load_model", load_model)
    assert run("convert", "net.zip", "net.keras")[2] == f"{printed}keras-prep: error: Bad.\n"


def record(name, **changes):
    """Write one of DL4J's recordings as a .npz file, and return the arguments that verify it."""
    recording = Recording(name)
    found = {"input": recording.arrays("inputs"), "mask": recording.arrays("masks")}
    arrays = {
        f"{kind}_{index}": array
        for kind, each in {**found, "output": recording.outputs}.items()
        for index, array in enumerate(each)
    }
    arrays |= {key: change(arrays.get(key)) for key, change in changes.items()}
    np.savez("recording.npz", **{key: array for key, array in arrays.items() if array is not None})
    return "verify", recording.path, "recording.npz"


def test_verify_reads_what_the_java_lines_of_the_docs_wrote(run):
    name = "normalizer_standardize_labels.zip"
    arguments = "verify", NETWORKS / name, ORACLE / "recordings" / "verify" / name
    status, out, _ = run(*arguments)
    assert (status, "OK" in out) == (0, True)
    assert run(*arguments, "--no-normalize")[0] == 1


@pytest.mark.parametrize("name", ["command-line.md", "saving-dl4j.md"])
def test_the_oracle_runs_the_java_lines_of_the_docs(name):
    source = (ORACLE / "src/main/java/oracle/saved/DocsExamples.java").read_text()
    page = (ORACLE.parents[1] / "docs" / name).read_text()
    (lines,) = re.findall(r"(?ms)^```java\n(.*?)^```", page)
    assert textwrap.indent(lines, 8 * " ") in source


@pytest.mark.parametrize("name", ["graph_mixed_inputs", "mask_embedding_sequence", "mask_outputs"])
def test_verify_takes_several_arrays_and_masks(run, name):
    status, out, _ = run(*record(name))
    assert (status, out.count("largest difference")) == (0, len(Recording(name).outputs))


def test_verify_prints_the_difference_and_holds_it_to_the_tolerance(run):
    arguments = record("updater_adam", output_0=lambda y: y + 2e-3 * (y == y.min()))
    status, out, _ = run(*arguments)
    assert (status, "is 2.0e-03" in out, "FAILED" in out) == (1, True, True)
    assert run(*arguments, "--tolerance", "3e-3")[0] == 0


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"output_0": lambda y: np.where(y == y.min(), np.nan, y)}, 1, "is nan"),
        ({"output_0": lambda y: np.where(y == y.min(), np.inf, y)}, 1, "is inf"),
        ({"output_0": lambda y: y[:1]}, 1, "but DL4J's was (1,"),
        ({"output_0": lambda y: y * np.nan}, 2, "no finite number"),
        ({"output_0": lambda y: None}, 2, "no array named output_0"),
        ({"output_1": lambda _: np.ones((1, 1))}, 2, "the recording has 2"),
        ({"input_1": lambda _: np.ones((1, 1))}, 2, "the recording has 2"),
        ({"input_0": lambda x: x[:0]}, 2, "should be a batch"),
        ({"input_0": lambda x: x[:, :1]}, 2, "the file implies"),
        ({"input_0": lambda x: x.astype(object)}, 2, "not a usable recording"),
        ({"mask_3": lambda _: np.ones((1, 1))}, 2, "no input_3"),
    ],
)
def test_verify_does_not_pass_a_wrong_recording(run, changes, status, message):
    found, out, err = run(*record("updater_adam", **changes))
    assert (found, message in out + err) == (status, True)


def test_verify_takes_the_release_from_the_recording_only_when_it_is_asked_for(run, monkeypatch):
    def load_model(path, *, dl4j_version, **options):
        if dl4j_version != "1.0.0-M1":
            raise dl4j.MissingFactError("Pass dl4j_version.", "dl4j_version")
        return original(path, **options)

    assert run(*record("updater_adam", version=lambda _: "0.7.1"))[0] == 0
    original = dl4j.load_model
    monkeypatch.setattr(dl4j, "load_model", load_model)
    assert "--dl4j-version" in run(*record("updater_adam"))[2]
    assert run(*record("updater_adam", version=lambda _: "1.0.0-M1"))[0] == 0


def test_inspect(run):
    assert run("inspect", "net.zip") == (0, f"{dl4j.inspect_model('net.zip')}\n", "")


def test_unsupported_layers_are_named(run):
    def change(text):
        return text.replace("org.deeplearning4j.nn.conf.layers.DenseLayer", "com.example.Odd")

    rewrite("net.zip", "odd.zip", "configuration.json", change)
    status, out, _ = run("inspect", "odd.zip")
    assert (status, "com.example.Odd" in out) == (1, True)
    status, _, err = run("convert", "odd.zip", "odd.keras")
    assert (status, "com.example.Odd" in err) == (2, True)


def test_inspect_agrees_with_convert_about_a_normalizer_that_cannot_be_read(run):
    with zipfile.ZipFile("net.zip", "a") as archive:
        archive.writestr("normalizer.bin", b"\xac\xed\0\5")
    status, out, _ = run("inspect", "net.zip")
    assert (status, "--no-normalize" in out, "=False" in out) == (1, True, False)
    status, _, err = run("convert", "net.zip", "net.keras")
    assert (status, "--no-normalize" in err, "=False" in err) == (2, True, False)
    assert run("convert", "net.zip", "net.keras", "--no-normalize")[0] == 0


def test_inspect_agrees_with_convert_about_training_settings_that_cannot_be_read(run):
    def change(text):
        return re.sub(r'("beta1"\s*:)[^,}]*', r"\1 []", text)

    rewrite("net.zip", "odd.zip", "configuration.json", change)
    status, out, _ = run("inspect", "odd.zip")
    assert (status, "--no-compile" in out) == (1, True)
    assert run("convert", "odd.zip", "odd.keras")[0] == 2
    assert run("convert", "odd.zip", "odd.keras", "--no-compile")[0] == 0


def test_a_module_that_fails_gets_a_message(run, monkeypatch):
    Path("broken.py").write_text("def")
    monkeypatch.syspath_prepend(Path.cwd())
    status, _, err = run("inspect", "net.zip", "--import", "broken")
    assert (status, "SyntaxError" in err, "broken.py, line 1" in err) == (2, True, True)


def test_a_missing_fact_names_its_flag(run, monkeypatch):
    def load_model(path, **options):
        raise dl4j.MissingFactError("Pass input_shape.", "input_shape")

    monkeypatch.setattr(dl4j, "load_model", load_model)
    assert "--input-shape" in run("convert", "net.zip", "net.keras")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("convert absent.zip out.keras", "absent.zip"),
        ("convert net.zip out.h5", "must end in .keras"),
        ("convert net.zip absent/out.keras", "no directory absent"),
        ("convert net.zip folder.keras --force", "is a directory"),
        ("convert text.keras out.keras", "zip"),
        ("convert net.zip out.keras --input-shape 3x4", "such as 1,28,28"),
        ("convert net.zip out.keras --import no_such_module", "Cannot import no_such_module"),
        ("convert net.zip out.keras --masks", "error: --masks is for sequences"),
        ("convert net.zip out.keras --input-shape 3 --input-shape 3", "--input-shape should"),
        ("convert text.keras out.zip", "not a .keras file"),
        ("convert dl4j.keras out.zip --masks", "the options are --force"),
        ("convert input_shape.zip out.keras", "input_shape.zip"),
        ("inspect folder.keras", "folder.keras"),
        ("inspect text.keras", "zip"),
        ("inspect a\x1b[2J.zip", r"a\x1b[2J.zip"),
        ("verify net.zip absent.npz", "absent.npz"),
        ("verify net.zip text.keras", "text.keras is not a usable recording"),
        ("verify net.zip net.zip", "no array named input_0"),
        ("verify net.zip net.zip --tolerance nan", "such as 1e-4"),
        ("check absent.keras", "absent.keras"),
        ("check net.zip", "keras-prep convert"),
        ("check text.keras", "not a .keras file"),
        ("check dl4j.keras", "Keras cannot load dl4j.keras"),
        ("check dl4j.keras --data text.keras", "not a .npy file"),
        ("check dl4j.keras --data pickled.npy", "not a .npy file"),
        ("check dl4j.keras --mask-value zero", "expected a number"),
    ],
)
def test_mistakes_get_a_message(run, command, message):
    Path("text.keras").write_text("text")
    Path("folder.keras").mkdir()
    shutil.copy("net.zip", "dl4j.keras")
    np.save("pickled.npy", np.array([{}]))
    before = files()
    status, out, err = run(*command.split())
    assert (status, out, files()) == (2, "", before)
    assert message in err


def test_check_tells_its_verdicts_apart(run):
    status, out, _ = run("check", save(MaskZero(layers.GlobalMaxPooling1D())))
    assert (status, "OK" in out) == (0, True)
    status, out, _ = run("check", save(layers.GlobalMaxPooling1D(name="pool")))
    assert (status, "first gets in at 'pool'" in out) == (1, True)
    status, out, _ = run("check", save(layers.Dense(1), shape=(4,)))
    assert (status, "Not tested" in out) == (3, True)


def test_check_takes_data_and_a_pad_value(run):
    path = save(layers.GlobalMaxPooling1D(), shape=(None, 1))
    np.save("x.npy", [[[-5], [-4], [-1]], [[-6], [-4], [-3]]])
    status, out, _ = run("check", path, "--data", "x.npy", "--mask-value", "-1")
    assert (status, "padding on the right (3)" in out) == (1, True)
    assert run("check", path, "--data", "x.npy", "--mask-value", "-9")[0] == 0


def test_check_judges_one_side_and_the_inputs_that_it_is_given(run):
    x = keras.Input((None, 4), name="steps")
    keras.Model(x, x[:, 0]).save("first.keras")
    status, out, _ = run("check", "first.keras")
    assert (status, "check with --padding post" in out) == (1, True)
    assert run("check", "first.keras", "--padding", "post", "--sequences", "steps")[0] == 0
    assert run("check", "first.keras", "--padding", "pre")[0] == 1
    assert run("check", "first.keras", "--sequences", "words")[0] == 2


def test_check_gives_its_advice_in_flags(run):
    path = save(layers.Masking(-1), layers.GlobalAveragePooling1D())
    assert "--mask-value=-1.0" in run("check", path)[1]
    assert run("check", path, "--mask-value=-1.0")[0] == 0
    np.save("x.npy", np.zeros((2, 3, 4)))
    assert "in --data has two real steps" in run("check", path, "--data", "x.npy")[1]


def test_check_knows_that_a_converted_network_has_masks(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert run("convert", NETWORKS / "loss_sequence.zip", "net.keras", "--masks")[0] == 0
    status, out, _ = run("check", "net.keras")
    assert (status, "mask input" in out, "Masking" in out) == (1, True, False)
    assert "not changed by: padding on the right" in out


def test_check_runs_no_code_from_the_file(run):
    status, _, err = run("check", save(layers.Lambda(lambda x: x * 2)))
    assert (status, "safe mode" in err) == (2, True)


def test_check_imports_the_modules_that_it_is_given(run, monkeypatch):
    def change(text):
        config = json.loads(text)
        config["config"]["layers"][1].update(module="own", registered_name="cli_test>Own")
        config["config"]["layers"][1]["class_name"] = "Own"
        return json.dumps(config)

    rewrite(save(layers.Activation("tanh")), "own.keras", "config.json", change)
    Path("own.py").write_text(
        "import keras\n"
        "@keras.saving.register_keras_serializable('cli_test')\n"
        "class Own(keras.layers.Activation): pass\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    status, _, err = run("check", "own.keras")
    assert (status, "--import" in err, len(err) < 800) == (2, True, True)
    assert run("check", "own.keras", "--import", "own")[0] == 0
