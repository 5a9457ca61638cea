package oracle.networks;

import static oracle.networks.Parts.*;
import static org.deeplearning4j.nn.conf.ConvolutionMode.*;
import static org.deeplearning4j.nn.conf.layers.PoolingType.*;
import static org.nd4j.linalg.activations.Activation.*;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Random;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.graph.rnn.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.inputs.InputType.*;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.convolutional.*;
import org.deeplearning4j.nn.conf.layers.misc.*;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.util.*;
import org.nd4j.linalg.activations.Activation;

/**
 * Records randomly composed networks, in the format of {@link RecordNetworks}.
 * Usage: RandomNetworks SEED COUNT DIRECTORY
 *
 * <p>A network that DL4J refuses, say for a kernel larger than its input, is drawn again.
 */
public final class RandomNetworks {
    private static final int MAX_DRAWS = 50;

    private final Random random;
    private final boolean sequential;
    private final boolean masked;
    private final RNNFormat rnnFormat;
    private final CNN2DFormat cnnFormat;
    private final Network network;
    /** The newest node and what it gives. */
    private String head = "in";
    private InputType type;
    private int nodes;

    public static void main(String[] args) throws IOException {
        if (args.length != 3) throw new IllegalArgumentException("Usage: RandomNetworks SEED COUNT DIRECTORY");
        var random = new Random(Long.parseLong(args[0]));
        int refused = 0;
        for (int index = 0; index < Integer.parseInt(args[1]); index++) {
            String name = String.format("random_%s_%03d", args[0], index);
            for (int draw = 1; ; draw++) {
                try {
                    Recorder.record(name, new RandomNetworks(random).compose(), Path.of(args[2]));
                    break;
                } catch (RuntimeException error) {
                    if (draw == MAX_DRAWS) throw error;
                    refused++;
                    System.err.println("Refused at " + error.getStackTrace()[0]);
                }
            }
        }
        System.out.printf("Recorded %s networks in %s; DL4J refused %d more%n", args[1], args[2], refused);
        System.exit(0);
    }

    private RandomNetworks(Random random) {
        this.random = random;
        sequential = random.nextBoolean();
        masked = random.nextInt(3) > 0;
        rnnFormat = pick(RNNFormat.NCW, RNNFormat.NCW, RNNFormat.NWC);
        cnnFormat = pick(CNN2DFormat.NCHW, CNN2DFormat.NCHW, CNN2DFormat.NHWC);
        type = switch (random.nextInt(7)) {
            case 0 -> vector(between(2, 6));
            case 1, 2, 3 -> InputType.convolutional(between(5, 9), between(5, 9), between(1, 4), cnnFormat);
            default -> InputType.recurrent(between(2, 4), between(6, 11), rnnFormat);
        };
        network = sequential ? Network.list(type) : Network.graph(type);
        if (masked && type instanceof InputTypeRecurrent) network.masked(pick(Samples.Padding.values()));
    }

    private Network compose() {
        for (int i = between(1, 5); i > 0; i--) {
            if (!sequential && random.nextInt(3) == 0) addVertices();
            else append(type instanceof InputTypeRecurrent ? sequenceLayer()
                    : type instanceof InputTypeConvolutional ? imageLayer() : vectorLayer());
        }
        if (!sequential && random.nextInt(4) == 0) { // A second output.
            String fork = head;
            InputType forkType = type;
            addEnding();
            head = fork;
            type = forkType;
        }
        addEnding();
        return network;
    }

    private void addEnding() {
        boolean collapse = random.nextBoolean();
        if (type instanceof InputTypeRecurrent) {
            if (!collapse) {
                append(stepSoftmax(between(2, 4)).dataFormat(rnnFormat));
                return;
            }
            append(rnnFormat == RNNFormat.NWC || random.nextBoolean() ? new LastTimeStep(recurrent())
                    : globalPool(pick(PoolingType.values())));
        } else if (type instanceof InputTypeConvolutional && collapse) {
            append(globalPool(pick(PoolingType.values())));
        }
        append(random.nextBoolean() ? softmax(between(2, 4)) : linear(between(1, 3)));
    }

    private Object vectorLayer() {
        return switch (random.nextInt(8)) {
            case 0 -> batchNormalization();
            case 1 -> new ActivationLayer(activation());
            case 2 -> new DropoutLayer(0.7);
            case 3 -> new AutoEncoder.Builder().nOut(between(2, 6)).activation(activation());
            case 4 -> new FrozenLayerWithBackprop(dense(between(2, 6)).build());
            default -> dense(between(3, 6)).hasBias(often()).hasLayerNorm(!often()).activation(activation());
        };
    }

    private Object sequenceLayer() {
        // The later choices know the NCW format only.
        return switch (random.nextInt(rnnFormat == RNNFormat.NWC ? 9 : masked ? 10 : 12)) {
            case 0, 1 -> recurrent();
            case 2 -> new Bidirectional(pick(Bidirectional.Mode.values()), recurrent());
            case 3 -> gravesBidirectional(between(2, 5)).dataFormat(rnnFormat);
            case 4, 5 -> {
                ConvolutionMode mode = pick(Truncate, Same, Causal);
                int kernel = between(1, 4); // A window that holds padding alone would turn DL4J's mask into garbage.
                yield conv1d(between(2, 5), kernel, pick(1, 1, 2), mode).padding(kernel > 1 ? padding(mode) : 0)
                        .dilation(pick(1, 1, 2), 1).hasBias(often()).activation(activation()).rnnDataFormat(rnnFormat);
            }
            case 6 -> {
                ConvolutionMode mode = pick(Truncate, Same);
                yield pool1d(pick(MAX, AVG, PNORM), between(2, 3), between(1, 2), padding(mode), mode);
            }
            case 7 -> new ActivationLayer(activation());
            case 8 -> masked ? recurrent() : new TimeDistributed(dense(between(2, 5)).activation(activation()).build(), rnnFormat);
            case 9 -> new MaskLayer();
            case 10 -> pick(new ZeroPadding1DLayer(between(0, 2), between(0, 2)), new Cropping1D(between(0, 2), between(0, 1)));
            default -> new Upsampling1D.Builder(2);
        };
    }

    private Layer recurrent() {
        int units = between(2, 5);
        Activation activation = pick(TANH, TANH, SOFTSIGN, RELU, SIGMOID);
        Activation gates = pick(SIGMOID, SIGMOID, HARDSIGMOID);
        return switch (random.nextInt(3)) {
            case 0 -> lstm(units).activation(activation).gateActivationFunction(gates).dataFormat(rnnFormat).build();
            case 1 -> graves(units).activation(activation).gateActivationFunction(gates).dataFormat(rnnFormat).build();
            default -> simpleRnn(units).activation(activation).dataFormat(rnnFormat).build();
        };
    }

    private Object imageLayer() {
        ConvolutionMode mode = pick(Truncate, Same);
        var image = (InputTypeConvolutional) type; // DL4J lets some oversized pooling windows through.
        int[] kernel = {Math.min(between(2, 4), (int) image.getHeight()), Math.min(between(2, 3), (int) image.getWidth())};
        int[] stride = {pick(1, 1, 2), pick(1, 2, 3)};
        int[] padding = {padding(mode), padding(mode)};
        int[] dilation = {pick(1, 1, 1, 2), pick(1, 1, 1, 2)};
        ConvolutionLayer.BaseConvBuilder<?> convolution = switch (random.nextInt(6)) {
            case 0 -> new SeparableConvolution2D.Builder(kernel, stride, padding).depthMultiplier(between(1, 2)).dataFormat(cnnFormat);
            case 1 -> new DepthwiseConvolution2D.Builder(kernel, stride, padding).depthMultiplier(between(1, 2)).dataFormat(cnnFormat);
            case 2 -> new Deconvolution2D.Builder(kernel, stride, padding).dataFormat(cnnFormat);
            default -> new ConvolutionLayer.Builder(kernel, stride, padding).dataFormat(cnnFormat);
        };
        if (!(convolution instanceof DepthwiseConvolution2D.Builder)) convolution.nOut(between(2, 4));
        return switch (random.nextInt(14)) {
            case 0, 1 -> pool(pick(MAX, AVG, PNORM), kernel[0], kernel[1]).stride(stride).padding(padding)
                    .convolutionMode(mode).dataFormat(cnnFormat).avgPoolIncludePadInDivisor(random.nextBoolean());
            case 2 -> batchNormalization();
            case 3 -> new LocalResponseNormalization.Builder().n(between(2, 5)).alpha(0.2).dataFormat(cnnFormat);
            case 4 -> new ZeroPaddingLayer.Builder(random.ints(4, 0, 3).toArray()).dataFormat(cnnFormat);
            case 5 -> new Cropping2D.Builder(random.ints(4, 0, 2).toArray()).dataFormat(cnnFormat);
            case 6 -> new Upsampling2D.Builder().size(random.ints(2, 1, 3).toArray()).dataFormat(cnnFormat);
            case 7 -> new ActivationLayer(activation());
            default -> convolution.convolutionMode(mode).dilation(dilation).hasBias(often()).activation(activation());
        };
    }

    private Object batchNormalization() {
        return batchNorm().useLogStd(random.nextBoolean()).eps(pick(1e-5, 0.02)).dataFormat(cnnFormat);
    }

    private void addVertices() {
        String skip = head;
        InputType before = type;
        boolean series = type instanceof InputTypeRecurrent rnn && rnnFormat == RNNFormat.NCW
                && rnn.getTimeSeriesLength() == ((InputTypeRecurrent) network.inputs[0]).getTimeSeriesLength();
        switch (random.nextInt(series ? 6 : 4)) {
            case 0 -> append(pick(new ScaleVertex(-0.7), new ShiftVertex(0.3), new L2NormalizeVertex()));
            case 1, 2 -> {
                appendKeepingShape();
                append(new ElementWiseVertex(pick(ElementWiseVertex.Op.values())), skip, before);
            }
            case 3 -> {
                appendKeepingShape();
                append(new MergeVertex(), skip, before);
            }
            case 4 -> append(new ReverseTimeSeriesVertex(pick("in", "in", null)));
            default -> {
                append(new LastTimeStepVertex("in"));
                append(vectorLayer());
                if (often()) {
                    head = add(new DuplicateToTimeSeriesVertex("in"), head);
                    type = InputType.recurrent(type.arrayElementsPerExample(), ((InputTypeRecurrent) before).getTimeSeriesLength());
                    append(new MergeVertex(), skip, before);
                }
            }
        }
    }

    private void appendKeepingShape() {
        if (type instanceof InputTypeRecurrent rnn) append(lstm((int) rnn.getSize()).dataFormat(rnnFormat));
        else if (type instanceof InputTypeConvolutional cnn)
            append(conv((int) cnn.getChannels(), 3, 2).convolutionMode(Same).activation(activation()).dataFormat(cnnFormat));
        else append(dense((int) type.arrayElementsPerExample()).activation(activation()));
    }

    private void append(Object step) {
        if ((step instanceof Layer.Builder<?> builder ? builder.build() : step) instanceof Layer layer) {
            Layer probe = layer.clone(); // DL4J fills in the real layer's sizes itself.
            InputPreProcessor preprocessor = probe.getPreProcessorForInputType(type);
            if (preprocessor != null) type = preprocessor.getOutputType(type);
            probe.setNIn(type, true);
            type = probe.getOutputType(0, type);
        } else {
            type = ((GraphVertex) step).getOutputType(0, type);
        }
        head = add(step, head);
    }

    private void append(GraphVertex join, String other, InputType otherType) {
        type = join.getOutputType(0, otherType, type);
        head = add(join, other, head);
    }

    private String add(Object step, String... from) {
        String name = "n" + nodes++;
        network.add(name, step, from);
        return name;
    }

    private Activation activation() {
        return pick(TANH, RELU, IDENTITY, SIGMOID, ELU, SELU, LEAKYRELU, SOFTPLUS, SOFTSIGN, SWISH, MISH, GELU,
                HARDSIGMOID, HARDTANH, RATIONALTANH, RECTIFIEDTANH, RELU6);
    }

    private int padding(ConvolutionMode mode) { return mode == Truncate ? between(0, 1) : 0; }

    private int between(int low, int high) { return random.nextInt(low, high + 1); }

    private boolean often() { return random.nextInt(4) > 0; }

    @SafeVarargs
    private <T> T pick(T... choices) { return choices[random.nextInt(choices.length)]; }
}
