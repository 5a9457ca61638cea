package oracle.networks;

import java.util.*;
import java.util.function.Consumer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.dataset.api.preprocessor.Normalizer;

/**
 * A network to record and the data to feed it. A step is a layer, a layer's builder, a preprocessor
 * or, in a graph, a vertex. A graph's inputs are "in", "in1", ...; its outputs are its loose ends.
 */
final class Network {
    private record Node(String name, Object step, String... inputs) {}

    final InputType[] inputs;
    Samples.Padding padding;
    Double paddingValue;
    int vocabulary;
    long[] shape;
    Normalizer<?> normalizer;
    boolean scored;
    boolean labelsMasked;
    boolean trained;
    String note;

    private final List<Node> nodes = new ArrayList<>();
    private final NeuralNetConfiguration.Builder settings =
            new NeuralNetConfiguration.Builder().seed(1).activation(Activation.TANH);
    private final boolean sequential;
    private boolean typed = true;
    private String[] outputs;
    private int window;

    private Network(boolean sequential, InputType... inputs) {
        this.sequential = sequential;
        this.inputs = inputs;
    }

    static Network list(InputType input, Object... steps) {
        var network = new Network(true, input);
        for (Object step : steps) network.add(null, step);
        return network;
    }

    static Network graph(InputType... inputs) {
        return new Network(false, inputs);
    }

    Network add(String name, Object step, String... from) {
        nodes.add(new Node(name, step instanceof Layer.Builder<?> builder ? builder.build() : step, from));
        return this;
    }

    /** Adds steps one after another; the last one gets the name. */
    Network chain(String name, String from, Object... steps) {
        for (int i = 0; i < steps.length; i++) {
            String next = i == steps.length - 1 ? name : name + "_" + i;
            add(next, steps[i], from);
            from = next;
        }
        return this;
    }

    /** Adds a chain that starts at the first input. */
    Network branch(String name, Object... steps) { return chain(name, "in", steps); }

    Network outputs(String... names) { outputs = names; return this; }

    Network with(Consumer<NeuralNetConfiguration.Builder> change) { change.accept(settings); return this; }

    /** Tells DL4J no input type, so that it infers no size and adds no preprocessor. */
    Network untyped() { typed = false; return this; }

    Network masked() { return masked(Samples.Padding.MIXED); }

    Network masked(Samples.Padding kind) { padding = kind; return this; }

    /** Marks padded steps by a value in the data instead of a mask. */
    Network paddedWith(double value) { paddingValue = value; return masked(); }

    /** Feeds indices below `size`, in an array of this shape without the batch axis. */
    Network indices(int size, long... rowShape) { vocabulary = size; shape = rowShape; return this; }

    Network normalized(Normalizer<?> unfitted) { normalizer = unfitted; return this; }

    Network scored() { scored = true; return this; }

    Network scoredUnderMask() { labelsMasked = true; return scored(); }

    Network trained() { trained = true; return scored(); }

    /** Truncates backpropagation to windows of this many steps. */
    Network truncated(int steps) { window = steps; return this; }

    Network note(String text) { note = text; return this; }

    Model build() {
        Model model = sequential ? buildList() : buildGraph();
        model.init();
        return model;
    }

    private Model buildList() {
        var list = settings.list();
        int index = 0;
        for (Node node : nodes) {
            if (node.step instanceof Layer layer) list.layer(index++, layer);
            else list.inputPreProcessor(index, (InputPreProcessor) node.step);
        }
        if (window > 0) list.backpropType(BackpropType.TruncatedBPTT).tBPTTLength(window);
        if (typed) list.setInputType(inputs[0]);
        return new MultiLayerNetwork(list.build());
    }

    private Model buildGraph() {
        var graph = settings.graphBuilder();
        for (int i = 0; i < inputs.length; i++) graph.addInputs(i == 0 ? "in" : "in" + i);
        var looseEnds = new LinkedHashSet<String>();
        for (Node node : nodes) {
            if (node.step instanceof Layer layer) graph.addLayer(node.name, layer, node.inputs);
            else if (node.step instanceof GraphVertex vertex) graph.addVertex(node.name, vertex, node.inputs);
            else graph.addVertex(node.name, new PreprocessorVertex((InputPreProcessor) node.step), node.inputs);
            looseEnds.add(node.name);
        }
        nodes.forEach(node -> looseEnds.removeAll(List.of(node.inputs)));
        graph.setOutputs(outputs != null ? outputs : looseEnds.toArray(String[]::new));
        if (window > 0) graph.backpropType(BackpropType.TruncatedBPTT).tBPTTLength(window);
        if (typed) graph.setInputTypes(inputs);
        return new ComputationGraph(graph.build());
    }
}
