"""The listed models that real DL4J runs. Sizes differ, so that no two axes can be mixed up."""

from pathlib import Path

import keras
from keras import layers as L
from keras import ops, optimizers, regularizers

import keras_prep as kp
from keras_prep import dl4j
from tests.dl4j.written.trial import VOCABULARY, Trial

NETWORKS = Path(__file__).parents[2] / "oracle" / "recordings" / "networks"
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def ids(*shape):
    return keras.Input(shape, dtype="int32")


def chain(shape, *stack):
    return keras.Sequential([keras.Input(shape) if isinstance(shape, tuple) else shape, *stack])


def graph(function, *shapes):
    inputs = [keras.Input(each) if isinstance(each, tuple) else each for each in shapes]
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], function(*inputs))


def trained(model, loss="mse", optimizer=None, padding=None, **options):
    """A trial in which DL4J's training step must equal Keras's."""
    model.compile(optimizer or optimizers.SGD(0.1), loss, **options)
    return Trial(model, padding, same_step=True)


def embedding(width=5, **options):
    return L.Embedding(VOCABULARY, width, **options)


def sequences(kind, units, **options):
    return kind(units, return_sequences=True, **options)


@case
def classifier():
    hidden = L.Dense(
        6, "tanh", kernel_regularizer=regularizers.L1L2(0.01, 0.03), bias_regularizer="l2"
    )
    return trained(chain((5,), hidden, L.Dense(3, "softmax")), "categorical_crossentropy")


@case
def activations():
    names = "elu hard_sigmoid hard_silu hard_tanh leaky_relu mish relu relu6 selu sigmoid silu"
    functions = [*names.split(), "softmax", "softplus", "softsign", "tanh"]
    stack = [
        *map(L.Activation, functions),
        *(L.ReLU(), L.ReLU(6), L.ReLU(1.5), L.ReLU(negative_slope=0.1), L.ReLU(threshold=0.4)),
        *(L.ReLU(2, 0.3), L.LeakyReLU(), L.ELU(), L.ELU(0.4), L.PReLU()),
    ]
    return Trial(graph(lambda x: L.Concatenate()([each(4 * x) for each in stack]), (3,)))


@case
def activations_spare_the_input():
    return Trial(graph(lambda x: L.Add()([L.ReLU()(x), L.ELU()(L.Dropout(0.2)(x)), x]), (5,)))


@case
def dropout_first():
    return Trial(chain((5, 3), L.Dropout(0.2), L.Conv1D(2, 2)))


@case
def softmax_axes():
    return Trial(graph(lambda x: [L.Softmax(axis)(x) for axis in (1, 2, 3)], (2, 3, 5)))


@case
def dropouts():
    noises = L.Dropout(0.3), L.SpatialDropout1D(0.2), L.AlphaDropout(0.1), L.GaussianDropout(0.2)
    return Trial(chain((5, 3), L.Dense(2), *noises, L.GaussianNoise(0.1), L.LSTM(2, dropout=0.2)))


@case
def image_classifier():
    stack = [
        *(L.Rescaling(0.5, -0.1), L.Conv2D(5, (3, 2), activation="relu"), L.MaxPooling2D((2, 1))),
        *(L.Conv2D(2, 2, (1, 2), "same"), L.Flatten(), L.Dense(6), L.Activation("softmax")),
    ]
    return trained(chain((9, 8, 3), *stack), "sparse_categorical_crossentropy")


@case
def images_channels_first():
    first = {"data_format": "channels_first"}
    stack = [
        *(
            L.ZeroPadding2D(((1, 0), (2, 3)), **first),
            L.BatchNormalization(axis=1),
            L.PReLU(shared_axes=(2,)),
        ),
        *(L.UpSampling2D((2, 1), **first), L.Cropping2D(((0, 1), (2, 1)), **first)),
        *(L.Flatten(**first), L.Dense(2)),
    ]
    return Trial(chain((2, 3, 5), *stack))


@case
def images_of_any_size():
    stack = [
        *(L.SeparableConv2D(5, (3, 2), padding="same", depth_multiplier=2),),
        *(L.DepthwiseConv2D(2, dilation_rate=(2, 1), depth_multiplier=3), L.Dense(2, "tanh")),
        *(L.AveragePooling2D((3, 2), 2, "same"), L.GlobalMaxPooling2D(), L.Dense(3, "sigmoid")),
    ]
    return Trial(chain((None, None, 3), *stack))


@case
def segmentation():
    def net(x):
        near = L.Conv2D(5, 3, padding="same", activation="tanh")(x)
        far = L.Conv2DTranspose(2, 3, 2, "same", activation="tanh")(L.AveragePooling2D(2)(near))
        return L.Conv2D(3, 1, activation="softmax")(L.Concatenate()([near, far]))

    return trained(graph(net, (2, 6, 1)), "categorical_crossentropy", loss_weights=12.0)


@case
def transposed_convolutions():
    def net(x):
        options = [(2, 3, "valid"), (1, 2, "same"), ((4, 3), (2, 1), "same")]
        found = [L.Conv2DTranspose(1, *each) for each in options]
        found += [
            L.Conv2DTranspose(1, 3, 2, output_padding=1),
            L.Conv2DTranspose(1, 2, dilation_rate=2),
        ]
        return [layer(x) for layer in found]

    return Trial(graph(net, (2, 3, 5)))


@case
def strides_past_the_window():
    def net(x, any_size):
        same = {"strides": (4, 3), "padding": "same"}
        found = [L.Conv2D(1, (2, 3), **same)(x), L.AveragePooling2D((1, 2), **same)(x)]
        return [*found, L.MaxPooling2D(1, **same)(any_size)]

    return Trial(graph(net, (8, 6, 2), (None, None, 1)))


@case
def one_channel():
    def net(x):
        x = L.BatchNormalization(trainable=False)(L.Conv2D(1, 1)(x))
        found = [
            L.DepthwiseConv2D(2, depth_multiplier=3)(x),
            L.SeparableConv2D(2, 2, depth_multiplier=3)(x),
        ]
        return L.Flatten()(L.Concatenate()(found))

    return trained(graph(net, (3, 5, 2)))


@case
def volumes():
    def net(x):
        x = L.Conv3D(5, (2, 1, 3), activation="tanh")(L.ZeroPadding3D(((1, 0), (0, 2), (1, 1)))(x))
        x = L.Concatenate()(
            [L.MaxPooling3D(2, padding="same")(x), L.AveragePooling3D(2, padding="same")(x)]
        )
        x = L.Conv3DTranspose(2, (2, 3, 1), (1, 2, 1), "same")(L.UpSampling3D((1, 2, 3))(x))
        x = L.Cropping3D(((0, 1), (3, 6), (2, 1)))(L.BatchNormalization()(x))
        return L.Dense(1)(x), L.GlobalAveragePooling3D()(x)

    return Trial(graph(net, (3, 4, 5, 2)))


@case
def signals():
    stack = [
        *(L.Conv1D(5, 3, padding="causal", dilation_rate=2), L.ZeroPadding1D((1, 2))),
        *(L.Conv1D(6, 4, 2, "same", activation="tanh"), L.Cropping1D((0, 1))),
        *(L.AveragePooling1D(2, 1), L.GlobalAveragePooling1D(), L.Dense(2, "sigmoid")),
    ]
    return trained(chain((None, 3), *stack), "binary_crossentropy")


@case
def signals_through_2d():
    stack = [
        *(L.DepthwiseConv1D(2, depth_multiplier=2), L.SeparableConv1D(5, 3, 2, "same")),
        *(L.Conv1DTranspose(2, 3, 2), L.BatchNormalization(), L.UpSampling1D(3), L.MaxPooling1D(2)),
    ]
    return Trial(chain((8, 3), *stack))


@case
def normalizations():
    stack = [
        L.Normalization(mean=[-2, 3, 1], variance=[9, 4, 1]),
        *(L.Rescaling([1, 2, 0.5], [0, -1, 2]), L.BatchNormalization(center=False)),
        *(
            L.BatchNormalization(center=False, scale=False),
            L.BatchNormalization(axis=1, scale=False),
        ),
    ]
    return Trial(chain((5, 3), *stack))


@case
def reshaping():
    stack = L.Dense(2), L.RepeatVector(15), L.Reshape((2, 3, -1)), L.Permute((3, 1, 2)), L.Dense(2)
    return trained(chain((7,), *stack), loss_weights=10.0)


@case
def merges():
    def net(a, b):
        a, b = L.Dense(3)(a), L.Dense(3)(b)
        kinds = L.Add, L.Subtract, L.Multiply, L.Average, L.Maximum, L.Minimum
        found = [kind()([a, b]) for kind in kinds] + [L.Dot(1, normalize=n)([a, b]) for n in (0, 1)]
        return L.Concatenate()(found), ops.concatenate([1 - a * b / 4, (a - 2) + b], -1)

    return trained(graph(net, (5,), (2,)), ["mse", "mae"], loss_weights=[0.5, 2])


@case
def broadcasting():
    def net(x):
        x = L.Conv2D(5, 1)(x)
        gate = L.Dense(5, "sigmoid")(L.GlobalAveragePooling2D()(x))
        return L.Add()([L.Multiply()([x, gate]), L.GlobalMaxPooling2D(keepdims=True)(x)])

    return trained(graph(net, (2, 3, 6)), loss_weights=6.0)


@case
def tagger():
    stack = (
        embedding(),
        L.Bidirectional(sequences(L.LSTM, 3)),
        L.TimeDistributed(L.Dense(2, "softmax")),
    )
    return trained(chain(ids(7), *stack), "sparse_categorical_crossentropy", optimizers.SGD(2.0))


@case
def recurrent_directions():
    def net(x):
        modes = "concat", "sum", "mul", "ave"
        steps = [L.Bidirectional(sequences(L.SimpleRNN, 2), mode)(x) for mode in modes]
        ends = [L.Bidirectional(L.LSTM(2), mode)(x) for mode in modes]
        backward = sequences(L.SimpleRNN, 1, go_backwards=True, use_bias=False)
        steps += L.Bidirectional(sequences(L.LSTM, 1), None, backward_layer=backward)(x)
        return L.Concatenate()(steps), L.Concatenate()(
            [*ends, L.RNN(L.LSTMCell(2), go_backwards=True)(x)]
        )

    return Trial(graph(net, (None, 3)))


@case
def last_steps_train():
    return trained(chain((6, 3), sequences(L.SimpleRNN, 5), L.Bidirectional(L.LSTM(2))))


@case
def a_single_step():
    return trained(graph(lambda x: kp.LastTimeStep()(L.Dense(2)(x)), (1, 3)))


@case
def video():
    frame = keras.Sequential([L.Conv2D(2, (2, 3), activation="tanh"), L.Flatten()])
    return trained(chain((7, 3, 6, 5), L.TimeDistributed(frame), L.LSTM(3)))


@case
def video_of_any_length():
    stack = L.TimeDistributed(L.Conv2D(2, (2, 3))), L.TimeDistributed(L.Flatten()), L.SimpleRNN(3)
    return trained(chain((None, 3, 6, 5), *stack))


@case
def windows_of_a_signal():
    window = keras.Sequential([L.Conv1D(2, 2), L.Dense(5), L.BatchNormalization(), L.LSTM(2)])
    return Trial(graph(lambda x: L.TimeDistributed(window)(inputs=x), (7, 6, 3)))


@case
def recommender():
    def net(user, items):
        return L.Dot(1)([embedding(6)(user), L.Flatten()(embedding(1)(items))])

    return trained(graph(net, ids(), ids(2, 3)))


@case
def nested_and_shared():
    inner = graph(lambda x: L.Add()([x, chain((5,), L.Dense(5, "tanh", name="same"))(x)]), (5,))
    a, b = keras.Input((5,), name="b"), keras.Input((5,), name="a")
    outputs = {"y": L.Dense(2, name="same")(inner(a)), "x": inner(b)}
    return Trial(keras.Model({"b": a, "a": b}, outputs))


@case
def frozen_base():
    base = keras.Sequential([L.Conv2D(2, 2), L.BatchNormalization(), L.ReLU(), L.Conv2D(3, 1)])
    base.trainable = False
    base.layers[-1].trainable = True
    middle = L.Dense(5, "tanh", trainable=False)
    return trained(chain((3, 6, 5), base, L.Flatten(), L.Dense(7), middle, L.Dense(2)))


@case
def frozen_statistics():
    return trained(
        chain((3, 6, 5), L.Conv2D(2, 2), L.BatchNormalization(trainable=False)), loss_weights=10.0
    )


@case
def frozen_statistics_of_one_cell():
    return trained(chain((2, 5, 3), L.Conv2D(6, (2, 5)), L.BatchNormalization(trainable=False)))


@case
def masked_values():
    return Trial(chain((None, 3), L.Masking(-1.5), L.LSTM(5), L.Dense(2, "softmax")), -1.5)


@case
def masked_text():
    def net(words):
        x = L.Dropout(0.1)(embedding(mask_zero=True)(words))
        x = kp.MaskZero(sequences(L.LSTM, 6))(x)
        return L.Dense(1, "sigmoid")(L.Bidirectional(L.LSTM(3))(x))

    return Trial(graph(net, ids(None)), 0)


@case
def masked_steps_hold_the_last_output():
    def net(x):
        x = L.Dense(2, "relu")(L.Masking(0.1)(x))  # some real steps are now zeros
        ahead, back = (sequences(L.LSTM, 1, go_backwards=flag)(x) for flag in (False, True))
        return (
            ahead,
            L.GlobalMaxPooling1D()(ahead),
            back,
            L.Bidirectional(sequences(L.SimpleRNN, 1))(x),
        )

    return Trial(graph(net, (None, 3)), 0.1)


@case
def masked_average_takes_gaps():
    model = chain(ids(None), embedding(mask_zero=True), L.Dense(3), L.GlobalAveragePooling1D())
    model.compile(optimizers.SGD(0.1), "mse")
    return Trial(model, 0, same_step=True, gaps=True)


@case
def masked_merges():
    def net(words, stated):
        x = embedding(mask_zero=True)(words)
        both = L.Concatenate()([x, L.Multiply()([x, L.Dense(5)(x)])])
        by_hand = L.LSTM(2)(embedding(3)(stated), mask=stated != 0)
        return L.SimpleRNN(2)(both), by_hand, L.LSTM(2)(L.Concatenate()([x, embedding(1)(words)]))

    return Trial(graph(net, ids(None), ids(None)), 0)


@case
def mask_zero_layers():
    def net(x):
        x = kp.ReverseTimeSeries()(kp.MaskZero(sequences(L.LSTM, 2), -1)(x))
        x = kp.ReverseTimeSeries()(kp.MaskZero(sequences(L.SimpleRNN, 5), None)(x))
        again = kp.DuplicateToTimeSeries()([kp.LastTimeStep()(x), x])
        return kp.ConcatZeros(1)(kp.Subset(1, 2)(again)), kp.FlattenRnn()(
            kp.ApplyMask()(L.Dense(1)(x))
        )

    return Trial(graph(net, (7, 3)), -1)


@case
def wrapped_text_model():
    def net(words):
        x = embedding()(words)
        x = L.BatchNormalization()(L.Conv1D(5, 3, padding="same", activation="tanh")(x) + x)
        x = L.Bidirectional(sequences(L.LSTM, 1))(x)
        return L.Dense(1)(x), L.Dense(3)(L.GlobalMaxPooling1D()(x))

    return Trial(kp.wrap(graph(net, ids(None))), 0)


@case
def wrapped_with_a_vector():
    def net(x, vector):
        x = L.TimeDistributed(L.Dense(2))(sequences(L.SimpleRNN, 5)(L.Masking(-2)(x)))
        return L.Dense(1)(L.Concatenate()([L.LSTM(2, go_backwards=True)(x), vector]))

    return Trial(kp.wrap(graph(net, (None, 3), (6,))), -2)


@case
def vertices_channels_first():
    def net(x):
        first = {"data_format": "channels_first"}
        x = kp.ReverseTimeSeries(**first)(kp.ConcatZeros(2, **first)(kp.Subset(1, 2, **first)(x)))
        last = kp.LastTimeStep(**first)(x)
        again = kp.DuplicateToTimeSeries(**first)([last, x])
        return kp.FlattenRnn(**first)(again), kp.FlattenChannels(**first)(x)

    return Trial(graph(net, (3, 5)))


@case
def folding():
    def net(x):
        frames = L.Conv2D(1, 2)(kp.RnnToCnn(2, 3, 5)(x))
        y = kp.CnnToRnn(1, 2, 1)([frames, x])
        y = kp.FeedForwardToRnn()([L.Dense(3)(kp.RnnToFeedForward()(y)), y])
        return kp.FlattenChannels(data_format="channels_last")(kp.L2Normalize(-1)(y))

    return trained(graph(net, (6, 30)))


@case
def siamese():
    def net(a, b, t):
        both = kp.L2Normalize()(L.Dense(3)(L.Flatten()(L.Dense(2)(kp.Stack()([a, b])))))
        distance = kp.L2Distance()([kp.Unstack(index, 2)(both) for index in (0, 1)])
        return distance, kp.DuplicateScalarToShape((-1, 2, 3))(t)

    return trained(graph(net, (5, 6), (5, 6), (1,)), ["mse", "mse"])


@case
def functions():
    def net(x):
        x = 3 * L.Dense(4)(x)
        names = "relu relu6 selu sigmoid silu softplus softsign hard_sigmoid hard_silu hard_tanh"
        results = [getattr(ops, name)(x) for name in (*names.split(), "softmax", "negative")]
        results += [ops.elu(x, 0.4), ops.leaky_relu(x, 0.1), ops.softmax(x, 1)]
        results += [keras.activations.relu(x, 0.3, 2.0), keras.activations.tanh(x)]
        return L.Concatenate()([*results, L.UnitNormalization()(x)])

    return Trial(graph(net, (None, 3)))


@case
def reductions_and_reshapes():
    def net(x):
        x = L.Dense(2)(x)
        parts = [ops.mean(x, (1, 2)), ops.max(x, 2), ops.sum(x, -1, keepdims=True)]
        parts += [ops.sum(x, (3, 1), keepdims=True), ops.mean(x, (1, 2, 3), keepdims=True)]
        parts += [ops.transpose(x, (0, 3, 1, -2)), ops.reshape(x, (-1, 5, 6))]
        parts += [ops.squeeze(ops.expand_dims(x, 2), 2), L.UnitNormalization((1, 2, 3))(x)]
        return L.Dense(3)(L.Concatenate()([L.Flatten()(each) for each in parts]))

    return trained(graph(net, (3, 5, 4)), optimizer=optimizers.SGD(0.01))


@case
def slices():
    def net(x, image):
        x, image = sequences(L.SimpleRNN, 5)(x), L.Dense(4)(image)
        parts = [x[:, -1], x[:, -1, 1:3], ops.max(x[..., 2:], 1), ops.mean(x, 1)[:, :-2]]
        parts += [image[:, 1:, 2], image[..., -3], image[:, 0, :2, -1]]
        return L.Dense(2)(L.Concatenate()([L.Flatten()(each) for each in parts]))

    return trained(graph(net, (None, 2), (3, 6, 2)))


@case
def slices_of_an_upsampled_sequence():
    def net(x):
        x = L.UpSampling1D(2)(L.Conv1D(5, 1)(x))
        backwards = L.SimpleRNN(2, go_backwards=True)(L.Dropout(0.0001)(x))
        return [backwards, kp.ReverseTimeSeries()(x), kp.Subset(4, 4)(x)]

    return Trial(graph(net, (3, 2)))


@case
def augmented_images():
    stack = L.RandomFlip(), L.RandomRotation(0.2), L.RandomZoom(0.2), L.RandomTranslation(0.2, 0.2)
    stack += L.RandomContrast(0.5), L.RandomBrightness(0.5), L.Conv2D(2, 3)
    return Trial(chain((4, 5, 3), *stack))


@case
def one_number_for_each_example():
    def net(user, price):
        return L.Dense(2)(L.Concatenate()([embedding()(user), L.Reshape((1,))(price)]))

    return trained(graph(net, ids(), ()))


def with_new_head(name, cut, **options):
    loaded = dl4j.load_model(NETWORKS / f"{name}.zip", compile=False, **options)
    return Trial(keras.Model(loaded.input, L.Dense(2)(loaded.layers[cut].output)))


@case
def loaded_images_with_a_new_head():
    return with_new_head("norm_image_nchw", -1, input_shape=(6, 3, 2))


@case
def loaded_sequences_with_a_new_head():
    return with_new_head("mask_right_classifier", -2)


def _with_optimizer(name, make):
    CASES[name] = lambda: trained(chain((5,), L.Dense(6, "tanh"), L.Dense(3)), optimizer=make())


for _name, _make in {
    "nesterov": lambda: optimizers.SGD(0.1, 0.8, nesterov=True, clipvalue=0.02),
    "adam": lambda: optimizers.Adam(0.02, 0.8, 0.9, 1e-3, clipnorm=0.1),
    "amsgrad": lambda: optimizers.Adam(0.02, 0.8, 0.9, 1e-3, amsgrad=True),
    "adamw": lambda: optimizers.AdamW(0.02, 0.5, epsilon=1e-3),
    "adamax": lambda: optimizers.Adamax(0.02, 0.8, 0.9),
    "adadelta": lambda: optimizers.Adadelta(1.0, 0.9, 1e-4),
    "rmsprop": lambda: optimizers.RMSprop(0.01, 0.8, epsilon=1e-12),
    "schedule": lambda: optimizers.SGD(optimizers.schedules.ExponentialDecay(0.1, 3, 0.5)),
}.items():
    _with_optimizer(f"optimizer_{_name}", _make)


@case
def losses():
    names = ["mae", "msle", "mape", "kl_divergence", "cosine_similarity", "binary_crossentropy"]
    model = graph(lambda x: [L.Dense(3, "sigmoid")(x) for _ in names], (5,))
    return trained(model, names, loss_weights=[1, 3, 0.01, 1, 1, 1])
