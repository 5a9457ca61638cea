package oracle.networks;

import static oracle.networks.Network.*;
import static oracle.networks.Parts.*;
import static org.deeplearning4j.nn.conf.layers.PoolingType.*;

import java.util.Map;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex.Op;
import org.deeplearning4j.nn.conf.graph.rnn.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.recurrent.LastTimeStep;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;

/** Graph vertices, and graphs whose wiring is the point. */
final class GraphCases {
    static void addTo(Map<String, Network> cases) {
        InputType tile = InputType.convolutional(4, 2, 3);
        InputType series = InputType.recurrent(3, 5);
        for (var input : Map.of("vector", vector(5), "sequence", series, "image", tile).entrySet())
            cases.put("vertex_" + input.getKey(), graph(input.getValue(), input.getValue())
                    .add("merge", new MergeVertex(), "in1", "in")
                    .add("subtract", new ElementWiseVertex(Op.Subtract), "in1", "in")
                    .add("distance", new L2Vertex(), "in", "in1")
                    .branch("subset", new SubsetVertex(1, 2))
                    .branch("scale_shift", new ScaleVertex(-1.5), new ShiftVertex(0.25))
                    .branch("normalize", new L2NormalizeVertex()));
        var elementWise = graph(vector(5), vector(5), vector(5));
        for (var op : new Op[] {Op.Add, Op.Product, Op.Average, Op.Max})
            elementWise.add(lower(op), new ElementWiseVertex(op), "in", "in1", "in2");
        cases.put("vertex_element_wise", elementWise
                .branch("single_add", new ElementWiseVertex(Op.Add))
                .branch("single_merge", new MergeVertex())
                .add("same_twice", new ElementWiseVertex(Op.Product), "in", "in"));
        cases.put("vertex_broadcast", graph(tile).untyped()
                .branch("gate", globalPool(AVG).collapseDimensions(false), conv(3, 1, 1).nIn(3))
                .add("product", new ElementWiseVertex(Op.Product), "in", "gate")
                .add("add", new ElementWiseVertex(Op.Add), "in", "gate"));
        cases.put("vertex_image_options", graph(tile)
                .branch("pool_helper", new PoolHelperVertex())
                .branch("normalize_channels", new L2NormalizeVertex(new int[] {1}, 1e-8))
                .branch("normalize_space_floored", new L2NormalizeVertex(new int[] {2, 3}, 3)));
        cases.put("vertex_merge_nwc", graph(sequence(RNNFormat.NWC))
                .branch("lstm", lstm(2).dataFormat(RNNFormat.NWC))
                .add("merge", new MergeVertex(), "lstm", "in")
                .chain("out", "merge", stepSoftmax(2).dataFormat(RNNFormat.NWC)));
        cases.put("vertex_merge_nhwc", graph(InputType.convolutional(4, 5, 3, CNN2DFormat.NHWC))
                .branch("conv", conv(2, 1, 1).dataFormat(CNN2DFormat.NHWC))
                .add("merge", new MergeVertex(), "conv", "in").chain("out", "merge", softmax(2)));
        cases.put("vertex_siamese", graph(vector(5), vector(5), vector(5))
                .add("stack", new StackVertex(), "in", "in1", "in2").chain("shared", "stack", dense(3))
                .chain("anchor", "shared", new UnstackVertex(0, 3))
                .chain("near", "shared", new UnstackVertex(1, 3))
                .chain("far", "shared", new UnstackVertex(2, 3))
                .add("to_near", new L2Vertex(), "anchor", "near").add("to_far", new L2Vertex(), "anchor", "far")
                .add("out", softmax(2), "to_near", "to_far"));
        cases.put("vertex_stack_sequences", stacked(sequence()));
        cases.put("vertex_stack_unequal", stacked(series));
        cases.put("mask_vertex_stack", stacked(sequence()).masked());
        cases.put("mask_vertex_stack_unequal", stacked(series).masked());
        cases.put("vertex_reshape", graph(vector(12))
                .branch("image", new ReshapeVertex(-1, 2, 3, 2), conv(3, 2, 1))
                .branch("sequence", new ReshapeVertex(-1, 2, 6), lstm(3)));
        cases.put("vertex_reshape_batch", graph(vector(12))
                .branch("fixed", new ReshapeVertex(4, 2, 6))
                .branch("more_rows", new ReshapeVertex(-1, 3))
                .branch("f_order", new ReshapeVertex('f', new int[] {4, 2, 6}, null)));

        cases.put("vertex_time", timeVertices());
        cases.put("mask_vertex_time", timeVertices().masked());
        cases.put("mask_vertex_merge", graph(sequence(), sequence()).masked()
                .add("merge", new MergeVertex(), "in", "in1").chain("merged_mask", "merge", simpleRnn(2))
                .add("add", new ElementWiseVertex(Op.Add), "in", "in1").chain("added_mask", "add", globalPool(AVG))
                .branch("kept_mask", new SubsetVertex(0, 1), new ScaleVertex(2), new ShiftVertex(1), globalPool(AVG)));
        cases.put("vertex_encoder_decoder", encoderDecoder());
        cases.put("mask_encoder_decoder", encoderDecoder().masked(Samples.Padding.RIGHT));
        cases.put("mask_zero_reversed", graph(sequence()).paddedWith(0)
                .branch("out", new ReverseTimeSeriesVertex(),
                        new LastTimeStep(new MaskZeroLayer(lstm(5).build(), 0)), softmax(2)));

        cases.put("graph_mixed_inputs", graph(image(), sequence(), vector(5)).masked().scored()
                .branch("picture", conv(2, 3, 2).stride(2, 2), dense(3))
                .chain("history", "in1", new LastTimeStep(lstm(2).build()))
                .add("joined", dense(6), "in2", "picture", "history")
                .chain("class", "joined", softmax(3)).chain("value", "joined", linear(1))
                .outputs("value", "class"));
        cases.put("graph_inner_output", graph(vector(5))
                .branch("hidden", dense(3)).chain("out", "hidden", softmax(2)).outputs("out", "hidden"));
        var names = graph(vector(5));
        String previous = "in";
        for (String name : new String[] {"with space", "a/b", "a_b", "[bold]<b>&amp;", "слой 层", "0", "q\"uote\\", "a.b:c"}) {
            names.add(name, dense(3), previous);
            previous = name;
        }
        cases.put("graph_odd_names", names);
        cases.put("list_odd_names", list(vector(5), dense(3).name("block/1"), dense(6).name("[red]名前"),
                dense(3).name("layer3"), softmax(2)));
    }

    private static Network stacked(InputType second) {
        return graph(sequence(), second).untyped()
                .add("stack", new StackVertex(), "in", "in1").chain("shared", "stack", simpleRnn(2).nIn(3))
                .chain("first", "shared", new UnstackVertex(0, 2))
                .chain("second", "shared", new UnstackVertex(1, 2), globalPool(AVG));
    }

    private static Network timeVertices() {
        return graph(sequence())
                .branch("last", new LastTimeStepVertex("in"))
                .branch("reversed", new ReverseTimeSeriesVertex("in"))
                .branch("flipped", new ReverseTimeSeriesVertex(), simpleRnn(2))
                .branch("backward", new ReverseTimeSeriesVertex("in"), lstm(2), new ReverseTimeSeriesVertex("in"))
                .chain("duplicated", "last", new DuplicateToTimeSeriesVertex("in"))
                .outputs("last", "reversed", "flipped", "backward", "duplicated");
    }

    private static Network encoderDecoder() {
        return graph(sequence(), InputType.recurrent(2, 6))
                .branch("thought", lstm(5), new LastTimeStepVertex("in"), new DuplicateToTimeSeriesVertex("in1"))
                .add("decoder", graves(3), "in1", "thought").chain("out", "decoder", stepSoftmax(2));
    }
}
