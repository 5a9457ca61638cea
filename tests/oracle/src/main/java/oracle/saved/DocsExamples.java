package oracle.saved;

import java.io.*;
import java.util.zip.*;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.preprocessor.DataNormalization;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Runs the Java lines of the docs, which a test holds to this file. Usage: DocsExamples SIZE...
 *
 * <p>Records model.zip in the working directory, on random features of the given shape.
 */
public final class DocsExamples {
    public static void main(String[] args) throws IOException {
        Nd4j.getRandom().setSeed(1);
        INDArray features = Nd4j.randn(java.util.Arrays.stream(args).mapToLong(Long::parseLong).toArray());
        System.out.println(predict(features.dup()).shapeInfoToString());
        record(features);
        System.exit(0);
    }

    private static INDArray predict(INDArray features) throws IOException {
        MultiLayerNetwork network = ModelSerializer.restoreMultiLayerNetwork(new File("model.zip"));
        INDArray probabilities = network.output(features);
        return probabilities;
    }

    private static void record(INDArray features) throws IOException {
        File file = new File("model.zip");
        MultiLayerNetwork network = ModelSerializer.restoreMultiLayerNetwork(file);
        DataNormalization normalizer = ModelSerializer.restoreNormalizerFromFile(file);
        INDArray input = features.dup();
        if (normalizer != null) normalizer.transform(input);
        INDArray output = network.output(input);
        if (normalizer != null && normalizer.isFitLabel()) normalizer.revertLabels(output);

        try (ZipOutputStream zip = new ZipOutputStream(new FileOutputStream("recording.zip"))) {
            zip.putNextEntry(new ZipEntry("input_0"));
            Nd4j.write(features, new DataOutputStream(zip));
            zip.putNextEntry(new ZipEntry("output_0"));
            Nd4j.write(output, new DataOutputStream(zip));
        }
    }
}
