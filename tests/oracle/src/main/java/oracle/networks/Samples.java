package oracle.networks;

import java.util.Arrays;
import java.util.Random;
import java.util.function.ToDoubleFunction;
import java.util.stream.LongStream;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.inputs.InputType.*;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.shape.Shape;
import org.nd4j.linalg.dataset.api.preprocessor.*;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.lossfunctions.ILossFunction;

/** Seeded weights, inputs, masks and labels for one network. */
final class Samples {
    /** Where a mask's zeros lie. MIXED has a row of each other kind. One row is always full. */
    enum Padding { RIGHT, LEFT, GAPS, MIXED }

    private final Network network;
    private final Random random;
    private final int batch;

    Samples(Network network, long seed) {
        this.network = network;
        random = new Random(seed);
        // Images get few rows, to keep the recordings small.
        batch = network.padding != null || network.inputs[0].getShape().length < 3 ? 4 : 2;
    }

    void randomize(Model model) {
        if (model.numParams() == 0) return;
        model.params().assign(array(model.params().shape(), at -> random.nextDouble(-0.8, 0.8)));
        model.paramTable().forEach((name, values) -> {
            long fanIn = values.rank() > 2 ? values.length() / values.size(0) : values.size(0);
            if (name.endsWith("_var")) values.muli(values).addi(0.2);
            else if (fanIn > 6) values.muli(Math.sqrt(6.0 / fanIn)); // Saturated units would hide errors.
        });
    }

    INDArray mask(int input) {
        if (network.padding == null || !(network.inputs[input] instanceof InputTypeRecurrent type)) return null;
        int steps = (int) type.getTimeSeriesLength();
        var mask = new double[batch][steps];
        for (int row = 0; row < batch; row++) {
            double[] present = mask[(row + input) % batch];
            Arrays.fill(present, 1);
            if (row == 0) continue;
            int padded = random.nextInt(1, steps - 2);
            switch (network.padding == Padding.MIXED ? Padding.values()[row - 1] : network.padding) {
                case RIGHT -> Arrays.fill(present, steps - padded, steps, 0);
                case LEFT -> Arrays.fill(present, 0, padded, 0);
                default -> random.ints(3, 1, steps - 1).forEach(step -> present[step] = 0);
            }
        }
        return Nd4j.createFromArray(mask);
    }

    INDArray input(int input, INDArray mask) {
        InputType type = network.inputs[input];
        long[] row = network.shape != null ? network.shape
                : type instanceof InputTypeConvolutionalFlat ? new long[] {type.arrayElementsPerExample()}
                : type.getShape();
        int timeAxis = type instanceof InputTypeRecurrent rnn && rnn.getFormat() == RNNFormat.NWC ? 1 : row.length;
        boolean pixels = network.normalizer instanceof ImagePreProcessingScaler;
        return array(LongStream.concat(LongStream.of(batch), Arrays.stream(row)).toArray(), at -> {
            if (network.paddingValue != null && mask.getDouble(at[0], at[timeAxis]) == 0) return network.paddingValue;
            if (network.vocabulary > 0) return random.nextInt(network.vocabulary);
            if (pixels) return random.nextInt(256);
            return network.normalizer != null ? decimal(-3, 9) : decimal(-2, 2);
        });
    }

    /** Labels in the domain of the loss, for an output whose classes lie along `axis`. */
    INDArray labels(INDArray output, ILossFunction loss, int axis) {
        long[] shape = output.shape().clone();
        long classes = shape[axis];
        return switch (loss.getClass().getSimpleName()) {
            case "LossSparseMCXENT" -> {
                shape[axis] = 1;
                yield array(shape, at -> random.nextLong(classes));
            }
            case "LossMCXENT", "LossNegativeLogLikelihood" -> {
                INDArray scores = array(shape, at -> random.nextDouble());
                yield scores.sub(scores.max(true, axis)).eq(0).castTo(scores.dataType());
            }
            case "LossBinaryXENT" -> array(shape, at -> random.nextInt(2));
            case "LossHinge", "LossSquaredHinge" -> array(shape, at -> random.nextBoolean() ? 1 : -1);
            case "LossKLD", "LossPoisson", "LossMSLE", "LossMAPE" -> array(shape, at -> decimal(0.1, 0.9));
            default -> array(shape, at -> decimal(-2, 2));
        };
    }

    /** Two decimals, so that the JSON stays short. */
    private double decimal(double low, double high) {
        return Math.round(100 * random.nextDouble(low, high)) / 100.0;
    }

    private static INDArray array(long[] shape, ToDoubleFunction<long[]> valueAt) {
        double[] values = LongStream.range(0, Shape.lengthOf(shape))
                .mapToDouble(index -> valueAt.applyAsDouble(Shape.ind2subC(shape, index))).toArray();
        return Nd4j.createFromArray(values).reshape('c', shape);
    }
}
