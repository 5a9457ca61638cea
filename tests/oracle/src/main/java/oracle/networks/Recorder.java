package oracle.networks;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.*;
import java.time.LocalDateTime;
import java.util.*;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.zip.*;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.dataset.api.preprocessor.*;
import org.nd4j.linalg.lossfunctions.ILossFunction;
import org.nd4j.linalg.lossfunctions.impl.LossMSE;
import org.nd4j.shade.jackson.databind.ObjectMapper;

/** Saves a network as NAME.zip, restores it, and writes what the restored network computes to NAME.json. */
final class Recorder {
    private static final int TRAINING_STEPS = 3;

    private Recorder() {}

    static void record(String name, Network network, Path directory) throws IOException {
        Path zip = directory.resolve(name + ".zip");
        Path json = directory.resolve(name + ".json");
        Files.createDirectories(directory);
        Files.deleteIfExists(json);
        try {
            new ObjectMapper().writeValue(json.toFile(), run(network, new Samples(network, name.hashCode()), zip));
        } finally {
            if (!Files.exists(json)) Files.deleteIfExists(zip);
        }
    }

    static Model restore(Path zip) throws IOException {
        try (var archive = new ZipFile(zip.toFile())) {
            boolean graph = new ObjectMapper()
                    .readTree(archive.getInputStream(archive.getEntry("configuration.json"))).has("vertices");
            return graph ? ModelSerializer.restoreComputationGraph(zip.toFile())
                    : ModelSerializer.restoreMultiLayerNetwork(zip.toFile());
        }
    }

    static INDArray[] output(Model model, INDArray[] inputs, INDArray[] masks) {
        return model instanceof ComputationGraph graph ? graph.output(false, inputs, masks)
                : new INDArray[] {((MultiLayerNetwork) model).output(inputs[0], false, masks == null ? null : masks[0], null)};
    }

    static DataType dataType(Model model) {
        return model instanceof ComputationGraph graph ? graph.getConfiguration().getDataType()
                : ((MultiLayerNetwork) model).getLayerWiseConfigurations().getDataType();
    }

    private static Map<String, Object> run(Network network, Samples samples, Path zip) throws IOException {
        Model original = network.build();
        samples.randomize(original);
        ModelSerializer.writeModel(original, zip.toFile(), network.trained);
        Model model = restore(zip);
        DataType type = dataType(model);

        int count = network.inputs.length;
        INDArray[] padding = arrays(count, samples::mask, type);
        INDArray[] inputs = arrays(count, i -> samples.input(i, padding[i]), type);
        INDArray[] masks = network.paddingValue == null ? padding : new INDArray[count];
        var result = new LinkedHashMap<String, Object>();
        result.put("dtype", "float" + 8 * type.width());
        result.put("inputs", lists(inputs));
        result.put("masks", lists(masks));

        INDArray[] outputs = predict(model, inputs, masks);
        if (!lists(outputs).equals(lists(predict(original, inputs, masks))))
            throw new IllegalStateException("The network gives other outputs once saved and restored");
        if (network.normalizer != null) {
            INDArray[] labels = labels(model, samples, outputs);
            normalize(network.normalizer, new MultiDataSet(inputs, labels));
            ModelSerializer.addNormalizerToModel(zip.toFile(), network.normalizer);
            outputs = predict(model, inputs, masks);
            INDArray[] reverted = revertLabels(network.normalizer, outputs);
            if (reverted != null) result.put("reverted_outputs", lists(reverted));
        }
        result.put("outputs", lists(outputs));
        if (network.scored) {
            INDArray[] labels = labels(model, samples, outputs);
            INDArray[] labelMasks = arrays(labels.length, i -> network.labelsMasked ? masks[0] : null, type);
            result.put("labels", lists(labels));
            result.put("label_masks", lists(labelMasks));
            var data = new MultiDataSet(inputs, labels, orNull(masks), orNull(labelMasks));
            score(model, data, result);
            if (network.trained) {
                for (int step = 0; step < TRAINING_STEPS; step++) {
                    if (model instanceof ComputationGraph graph) graph.fit(copy(data));
                    else ((MultiLayerNetwork) model).fit(single(copy(data)));
                }
                result.put("trained_outputs", lists(predict(model, inputs, masks)));
            }
        }
        if (network.note != null) result.put("note", network.note);
        fixTimestamps(zip);
        return result;
    }

    /** Works on copies, because some layers write into their input. */
    static INDArray[] predict(Model model, INDArray[] inputs, INDArray[] masks) {
        return copies(output(model, copies(inputs), orNull(copies(masks))));
    }

    private static void score(Model model, MultiDataSet data, Map<String, Object> result) {
        if (model instanceof ComputationGraph graph) {
            result.put("score", graph.score(copy(data), false));
            result.put("penalty", graph.calcRegularizationScore(true));
        } else if (model instanceof MultiLayerNetwork list) {
            result.put("score", list.score(single(copy(data)), false));
            result.put("penalty", list.calcRegularizationScore(true));
        }
    }

    static INDArray[] labels(Model model, Samples samples, INDArray[] outputs) {
        return arrays(outputs.length, i -> {
            Layer layer = (model instanceof ComputationGraph graph ? graph.getOutputLayer(i)
                    : ((MultiLayerNetwork) model).getOutputLayer()).conf().getLayer();
            ILossFunction loss = layer instanceof BaseOutputLayer output ? output.getLossFn()
                    : layer instanceof LossLayer output ? output.getLossFn()
                    : layer instanceof RnnLossLayer output ? output.getLossFn()
                    : layer instanceof CnnLossLayer output ? output.getLossFn()
                    : layer instanceof Cnn3DLossLayer output ? output.getLossFn() : new LossMSE();
            boolean channelsLast = layer instanceof RnnOutputLayer rnn && rnn.getRnnDataFormat() == RNNFormat.NWC
                    || layer instanceof CnnLossLayer cnn && cnn.getFormat() == CNN2DFormat.NHWC;
            return samples.labels(outputs[i], loss, channelsLast ? outputs[i].rank() - 1 : 1);
        }, dataType(model));
    }

    /** Fits the normalizer to the data and transforms the features in place. */
    private static void normalize(Normalizer<?> normalizer, MultiDataSet data) {
        if (normalizer instanceof MultiDataNormalization multi) {
            multi.fit(data);
            multi.transform(data);
        } else if (normalizer instanceof DataNormalization one) {
            one.fit(single(data));
            one.transform(data.getFeatures(0));
        }
    }

    private static INDArray[] revertLabels(Normalizer<?> normalizer, INDArray[] outputs) {
        INDArray[] reverted = copies(outputs);
        if (normalizer instanceof AbstractMultiDataSetNormalizer<?> multi && multi.isFitLabel()) multi.revertLabels(reverted);
        else if (normalizer instanceof MultiNormalizerHybrid hybrid) hybrid.revertLabels(reverted);
        else if (normalizer instanceof DataNormalization one && one.isFitLabel()) one.revertLabels(reverted[0]);
        else return null;
        return reverted;
    }

    static MultiDataSet copy(MultiDataSet data) {
        return new MultiDataSet(copies(data.getFeatures()), copies(data.getLabels()),
                data.getFeaturesMaskArrays(), data.getLabelsMaskArrays());
    }

    static DataSet single(MultiDataSet data) {
        return new DataSet(data.getFeatures(0), data.getLabels(0), data.getFeaturesMaskArray(0), data.getLabelsMaskArray(0));
    }

    static INDArray[] arrays(int count, IntFunction<INDArray> make, DataType type) {
        return IntStream.range(0, count).mapToObj(make).map(a -> a == null ? null : a.castTo(type)).toArray(INDArray[]::new);
    }

    private static INDArray[] copies(INDArray[] arrays) {
        return Arrays.stream(arrays).map(a -> a == null ? null : a.dup('c')).toArray(INDArray[]::new);
    }

    static INDArray[] orNull(INDArray[] masks) {
        return Arrays.stream(masks).allMatch(Objects::isNull) ? null : masks;
    }

    static List<Object> lists(INDArray[] arrays) {
        return Arrays.stream(arrays).map(a -> a == null ? null : list(a)).toList();
    }

    static Object list(INDArray array) {
        double[] values = array.dup('c').data().asDouble();
        if (!Arrays.stream(values).allMatch(Double::isFinite)) throw new IllegalStateException("A value is not finite");
        List<?> level = Arrays.stream(values)
                .mapToObj(v -> array.dataType() == DataType.DOUBLE ? (Object) v : (Object) (float) v).toList();
        for (int axis = array.rank() - 1; axis > 0; axis--) {
            List<?> inner = level;
            int size = (int) array.size(axis);
            level = IntStream.range(0, inner.size() / size).mapToObj(i -> inner.subList(i * size, (i + 1) * size)).toList();
        }
        return level;
    }

    /** Gives every entry one date, so that recording again changes no file. */
    static void fixTimestamps(Path zip) throws IOException {
        try (var in = new ZipInputStream(new ByteArrayInputStream(Files.readAllBytes(zip)));
                var out = new ZipOutputStream(Files.newOutputStream(zip))) {
            for (ZipEntry entry; (entry = in.getNextEntry()) != null; ) {
                var dated = new ZipEntry(entry.getName());
                dated.setTimeLocal(LocalDateTime.of(2000, 1, 1, 0, 0));
                out.putNextEntry(dated);
                in.transferTo(out);
            }
        }
    }
}
