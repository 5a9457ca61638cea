package oracle.saved;

import java.io.*;
import java.nio.file.*;
import java.util.*;
import java.util.zip.*;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Opens networks that save_model wrote. Reads one folder per line of standard input, and answers each with a line.
 *
 * <p>A folder holds model.zip and data.zip, whose arrays are input_N, label_N and maybe mask_N. The answer is "ok" or
 * what DL4J threw. result.zip then holds output_N, and trained_N: the outputs after one training step.
 */
public final class RunSaved {
    public static void main(String[] args) throws IOException {
        var lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] fields = line.split("\t");
            try {
                run(fields[0], Path.of(fields[1]));
                System.out.println("answer: ok");
            } catch (RuntimeException | IOException error) {
                var trace = new StringWriter();
                Throwable cause = error;
                while (cause.getCause() != null) cause = cause.getCause();
                cause.printStackTrace(new PrintWriter(trace));
                System.out.println("answer: " + trace.toString().replaceAll("\\s+", " "));
                Nd4j.getWorkspaceManager().destroyAllWorkspacesForCurrentThread();
                Nd4j.getMemoryManager().setCurrentWorkspace(null);
            }
        }
        System.exit(0);
    }

    private static void run(String kind, Path folder) throws IOException {
        File file = folder.resolve("model.zip").toFile();
        Model model = kind.equals("ComputationGraph") ? ModelSerializer.restoreComputationGraph(file)
                : ModelSerializer.restoreMultiLayerNetwork(file);
        try (var data = new ZipFile(folder.resolve("data.zip").toFile());
                var result = new ZipOutputStream(Files.newOutputStream(folder.resolve("result.zip")))) {
            write(result, "output", output(model, data));
            INDArray[] inputs = read(data, "input"), labels = read(data, "label"), masks = read(data, "mask");
            if (labels == null) return;
            if (model instanceof ComputationGraph graph) {
                graph.summary();
                graph.fit(inputs, labels, masks, null);
            } else if (model instanceof MultiLayerNetwork stack) {
                stack.summary();
                stack.fit(inputs[0], labels[0], masks == null ? null : masks[0], null);
            }
            write(result, "trained", output(model, data));
        }
    }

    private static INDArray[] output(Model model, ZipFile data) throws IOException {
        INDArray[] inputs = read(data, "input"), masks = read(data, "mask");
        return model instanceof ComputationGraph graph ? graph.output(false, inputs, masks)
                : new INDArray[] {((MultiLayerNetwork) model).output(inputs[0], false, masks == null ? null : masks[0], null)};
    }

    private static INDArray[] read(ZipFile data, String name) throws IOException {
        var arrays = new ArrayList<INDArray>();
        for (ZipEntry entry; (entry = data.getEntry(name + "_" + arrays.size())) != null; )
            arrays.add(Nd4j.read(new DataInputStream(new BufferedInputStream(data.getInputStream(entry)))));
        return arrays.isEmpty() ? null : arrays.toArray(INDArray[]::new);
    }

    private static void write(ZipOutputStream zip, String name, INDArray[] arrays) throws IOException {
        for (int i = 0; i < arrays.length; i++) {
            zip.putNextEntry(new ZipEntry(name + "_" + i));
            var stream = new DataOutputStream(new BufferedOutputStream(zip));
            Nd4j.write(arrays[i].dup('c'), stream);
            stream.flush();
        }
    }
}
