package oracle.saved;

import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;

/** Prints the median seconds of ModelSerializer.writeModel. Usage: TimeSaving MODEL.zip COPY.zip */
public final class TimeSaving {
    public static void main(String[] args) throws IOException {
        MultiLayerNetwork network = ModelSerializer.restoreMultiLayerNetwork(new File(args[0]));
        long[] times = new long[3];
        for (int run = 0; run < times.length; run++) {
            long start = System.nanoTime();
            ModelSerializer.writeModel(network, new File(args[1]), false);
            times[run] = System.nanoTime() - start;
        }
        Arrays.sort(times);
        System.out.println(times[1] / 1e9);
        System.exit(0);
    }
}
