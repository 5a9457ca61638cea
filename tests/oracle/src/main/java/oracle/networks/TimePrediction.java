package oracle.networks;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import org.deeplearning4j.nn.api.Model;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Prints the median milliseconds of DL4J's output(). Usage: TimePrediction MODEL.zip SHAPE...
 *
 * <p>There is one SHAPE per network input, batch axis included, such as 32,784.
 */
public final class TimePrediction {
    private static final long WARM_UP_NANOS = 3_000_000_000L;
    private static final long MEASURE_NANOS = 2_000_000_000L;
    private static final int MIN_CALLS = 5;

    public static void main(String[] args) throws IOException {
        if (args.length < 2) throw new IllegalArgumentException("Usage: TimePrediction MODEL.zip SHAPE...");
        Model model = Recorder.restore(Path.of(args[0]));
        INDArray[] inputs = Arrays.stream(args).skip(1)
                .map(shape -> Arrays.stream(shape.split(",")).mapToLong(Long::parseLong).toArray())
                .map(shape -> Nd4j.rand(Recorder.dataType(model), shape)).toArray(INDArray[]::new);
        medianMillis(model, inputs, WARM_UP_NANOS);
        System.out.println(medianMillis(model, inputs, MEASURE_NANOS));
        System.exit(0);
    }

    private static double medianMillis(Model model, INDArray[] inputs, long duration) {
        var times = new ArrayList<Long>();
        for (long end = System.nanoTime() + duration; times.size() < MIN_CALLS || System.nanoTime() < end; ) {
            long start = System.nanoTime();
            Recorder.output(model, inputs, null);
            times.add(System.nanoTime() - start);
        }
        times.sort(null);
        return times.get(times.size() / 2) / 1e6;
    }
}
