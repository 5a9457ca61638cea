"""`load_model`."""

import warnings

import keras

from keras_prep.dl4j.backend import speed_up
from keras_prep.dl4j.convert.assemble import Assembly, find_unsupported
from keras_prep.dl4j.convert.inputs import InputShape
from keras_prep.dl4j.convert.training import compile_model
from keras_prep.dl4j.describe.network import parse_network
from keras_prep.dl4j.errors import TrainingWarning, UnsupportedError
from keras_prep.dl4j.read.archive import Source, open_archive
from keras_prep.dl4j.write.origin import remember


def load_model(
    path: Source,
    *,
    input_shape: InputShape | None = None,
    channels_last: bool = False,
    masks: bool = False,
    normalize: bool = True,
    compile: bool = True,
    dl4j_version: str | None = None,
) -> keras.Model:
    """Load a network that DL4J's `ModelSerializer` saved, as an ordinary Keras model.

    Args:
        path: A path, whatever its extension, a binary file object, or the file's bytes.
        input_shape: The input's shape in the model's layout, without the batch axis; for several
            inputs, a list or a dict by name. Needed only if the file leaves a size open that the
            network depends on.
        channels_last: Whether the model takes and returns Keras's layout. By default it takes and
            returns the arrays that the Java network did.
        masks: Whether to add a (batch, time) mask input for each sequence input, after the data
            inputs. A network that only pools images, as a sentence CNN does, gets DL4J's mask for
            each image.
        normalize: Whether a normalizer in the file becomes part of the model, which then takes
            raw features and, if the normalizer was fitted to labels too, returns raw labels.
        compile: Whether to carry over the loss, the updaters and their state. What cannot be
            carried over is named in one `TrainingWarning`.
        dl4j_version: The release that saved the file, such as `"1.0.0-beta7"`. Needed only if
            the result depends on it and the file does not show it.

    Raises:
        OSError: The file cannot be opened.
        UnsupportedError: Some layers have no converter. It lists them all.
        MissingFactError: `input_shape` or `dl4j_version` is needed.
        ValueError: The file is damaged, contradicts itself, is not a DL4J network, or meets a
            fault of the release that saved it. The two errors above are subclasses of this one.
    """
    with open_archive(path) as archive:
        network = parse_network(archive.configuration())
        if unsupported := find_unsupported(network):
            raise UnsupportedError(unsupported)
        assembly = Assembly(
            network,
            archive.parameters(),
            archive.normalizer() if normalize else None,
            channels_last=channels_last,
            dl4j_version=dl4j_version,
            for_training=compile,
        )
        assembly.add_inputs(input_shape, masks)
        for vertex in network.vertices:
            assembly.add_vertex(vertex)
        model = assembly.finish()
        remember(model, assembly.conversion, archive)
        if compile:
            model = compile_model(model, assembly, archive)
    speed_up(model)
    folded = assembly.conversion.time_in_batch
    if names := [out.vertex.name for out in assembly.outputs if out.signal.tensor.name in folded]:
        warnings.warn(
            f"Time is folded into the batch axis of the outputs {names}. Use predict_on_batch, "
            "train_on_batch and test_on_batch: predict would join the rows of its batches in "
            "another order than DL4J's, and fit and evaluate need one label for each example.",
            stacklevel=2,
        )
    if compile and (notes := assembly.conversion.notes):
        warnings.warn(f"Training will differ from DL4J's:{notes}", TrainingWarning, stacklevel=2)
    return model
