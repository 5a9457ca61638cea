package oracle.networks;

import static oracle.networks.Recorder.*;

import java.io.IOException;
import java.nio.file.*;
import java.util.*;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.shade.jackson.databind.ObjectMapper;

/**
 * Trains each network a little, saves it with its updater, restores it and trains on.
 * Usage: RecordResumed [DIRECTORY [NAME_REGEX]]
 *
 * <p>NAME.json has the fields that RecordNetworks writes, and the `scores` of the steps after the
 * restoring, with the `updater_state` and the count of `iterations` at the end.
 */
public final class RecordResumed {
    private static final int STEPS_BEFORE = 4;
    private static final int STEPS_AFTER = 20;

    /** Changes the labels or label masks of a batch. */
    interface Change { void apply(INDArray[] labels, INDArray[] labelMasks, Random random); }

    /** With `epochs`, each step is an epoch of its own. */
    record Run(Network network, Change change, boolean epochs) {
        Run(Network network) { this(network, (labels, masks, random) -> {}); }

        Run(Network network, Change change) { this(network, change, false); }
    }

    public static void main(String[] args) throws IOException {
        Path directory = Files.createDirectories(Path.of(args.length > 0 ? args[0] : "recordings/resumed"));
        Map<String, Run> runs = ResumedCases.all();
        if (args.length > 1) runs.keySet().removeIf(name -> !name.matches(args[1]));
        for (var entry : runs.entrySet()) record(entry.getKey(), entry.getValue(), directory);
        System.exit(0);
    }

    static void record(String name, Run run, Path directory) throws IOException {
        Network network = run.network;
        Samples samples = new Samples(network, name.hashCode());
        Model original = network.build();
        samples.randomize(original);
        var type = dataType(original);
        INDArray[] masks = arrays(network.inputs.length, samples::mask, type);
        INDArray[] inputs = arrays(masks.length, i -> samples.input(i, masks[i]), type);
        if (network.paddingValue != null) Arrays.fill(masks, null);
        INDArray[] labels = labels(original, samples, predict(original, inputs, masks));
        INDArray[] labelMasks = arrays(labels.length, i -> network.labelsMasked ? masks[0] : null, type);
        run.change.apply(labels, labelMasks, new Random(name.hashCode()));
        var data = new MultiDataSet(inputs, labels, orNull(masks), orNull(labelMasks));

        for (int step = 0; step < STEPS_BEFORE; step++) fit(original, data, run.epochs);
        Path zip = directory.resolve(name + ".zip");
        ModelSerializer.writeModel(original, zip.toFile(), true);
        fixTimestamps(zip);
        Model model = restore(zip);

        var result = new LinkedHashMap<String, Object>();
        result.put("dtype", "float" + 8 * type.width());
        result.put("inputs", lists(inputs));
        result.put("masks", lists(masks));
        result.put("outputs", lists(predict(model, inputs, masks)));
        result.put("labels", lists(labels));
        result.put("label_masks", lists(labelMasks));
        var scores = new ArrayList<Float>();
        for (int step = 0; step < STEPS_AFTER; step++) scores.add(fit(model, data, run.epochs));
        result.put("scores", scores);
        result.put("trained_outputs", lists(predict(model, inputs, masks)));
        INDArray state = model instanceof ComputationGraph graph
                ? graph.getUpdater().getStateViewArray() : ((MultiLayerNetwork) model).getUpdater().getStateViewArray();
        result.put("updater_state", state == null ? List.of() : list(state.ravel()));
        result.put("iterations", model instanceof ComputationGraph graph ? graph.getIterationCount()
                : ((MultiLayerNetwork) model).getIterationCount());
        new ObjectMapper().writeValue(directory.resolve(name + ".json").toFile(), result);
    }

    private static float fit(Model model, MultiDataSet data, boolean epoch) {
        if (model instanceof ComputationGraph graph) {
            graph.fit(copy(data));
            if (epoch) graph.incrementEpochCount();
        } else if (model instanceof MultiLayerNetwork list) {
            list.fit(single(copy(data)));
            if (epoch) list.incrementEpochCount();
        }
        return (float) model.score();
    }
}
