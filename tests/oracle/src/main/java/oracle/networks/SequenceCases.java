package oracle.networks;

import static oracle.networks.Network.*;
import static oracle.networks.Parts.*;
import static org.deeplearning4j.nn.conf.ConvolutionMode.*;
import static org.deeplearning4j.nn.conf.RNNFormat.*;
import static org.deeplearning4j.nn.conf.layers.PoolingType.*;

import java.util.Map;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.convolutional.Cropping1D;
import org.deeplearning4j.nn.conf.layers.misc.*;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.util.*;
import org.deeplearning4j.nn.conf.preprocessor.RnnToFeedForwardPreProcessor;
import org.deeplearning4j.nn.weights.WeightInit;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Recurrent layers, their wrappers and the 1D layers, with and without masks. */
final class SequenceCases {
    static void addTo(Map<String, Network> cases) {
        for (var format : RNNFormat.values()) {
            String suffix = "_" + lower(format);
            cases.put("rnn_cells" + suffix, cells(format));
            cases.put("mask_cells" + suffix, cells(format).masked());
            cases.put("mask_bidirectional" + suffix, bidirectional(format).masked());
            cases.put("mask_last_step" + suffix, lastStep(format).masked());
            cases.put("mask_dense_between" + suffix, list(sequence(format), lstm(5).dataFormat(format), dense(6),
                    simpleRnn(3).dataFormat(format), stepSoftmax(2).dataFormat(format)).masked());
            cases.put("mask_zero" + suffix, graph(sequence(format)).paddedWith(0)
                    .branch("lstm", maskZero(lstm(2).dataFormat(format).build(), 0))
                    .branch("last_step", new LastTimeStep(maskZero(simpleRnn(5).dataFormat(format).build(), 0)))
                    .branch("mask_is_dropped", maskZero(graves(2).dataFormat(format).build(), 0),
                            simpleRnn(2).dataFormat(format)));
            cases.put("conv_1d" + suffix, convolutions(format));
            cases.put("pool_1d" + suffix, pools(format));
            cases.put("rnn_time_distributed" + suffix, list(sequence(format), lstm(5).dataFormat(format),
                    new TimeDistributed(dense(6).build(), format), stepSoftmax(2).dataFormat(format)));
            cases.put("rnn_repeat_vector" + suffix, list(vector(5), dense(3),
                    new RepeatVector.Builder(6).dataFormat(format), lstm(2).dataFormat(format)));
        }
        cases.put("rnn_bidirectional", bidirectional(NCW));
        cases.put("rnn_last_step", lastStep(NCW));
        cases.put("mask_batch_norm", list(sequence(), lstm(5), new RnnToFeedForwardPreProcessor(), batchNorm(),
                stepSoftmax(2)).masked());
        cases.put("pool_global_ncw", globalPools(sequence()));
        cases.put("mask_global_pool", globalPools(sequence()).masked());
        cases.put("pool_global_nwc", list(sequence(NWC), lstm(5).dataFormat(NWC), globalPool(AVG).poolingDimensions(1)));
        cases.put("mask_right_classifier", list(sequence(), lstm(5), graves(6), globalPool(MAX), dense(3), softmax(2))
                .masked(Samples.Padding.RIGHT).scored());
        cases.put("mask_left_classifier", list(sequence(), new Bidirectional(lstm(3).build()),
                new LastTimeStep(lstm(5).build()), softmax(2)).masked(Samples.Padding.LEFT).scored());
        cases.put("mask_outputs", graph(sequence()).masked()
                .branch("rnn_output", stepSoftmax(2))
                .branch("rnn_loss", new RnnLossLayer.Builder(LossFunction.MSE))
                .branch("mask_layer", new MaskLayer())
                .branch("activation", copy(), new ActivationLayer(Activation.SIGMOID)));
        // These wrappers pass the mask on in different ways, and an LSTM only obeys one of them.
        cases.put("mask_nested_wrappers", graph(sequence()).masked()
                .branch("frozen", new FrozenLayerWithBackprop(lstm(2).build()))
                .branch("frozen_last_step", new FrozenLayerWithBackprop(new LastTimeStep(graves(2).build())))
                .branch("last_step_bidirectional", new LastTimeStep(gravesBidirectional(2).build())));
        cases.put("mask_folded_output", list(sequence(), lstm(5), dense(3), softmax(2)).masked());

        cases.put("mask_zero_value", list(sequence(), maskZero(lstm(5).build(), -1), stepSoftmax(2)).paddedWith(-1));
        cases.put("mask_zero_wrappers", graph(sequence()).paddedWith(0)
                .branch("bidirectional", maskZero(new Bidirectional(lstm(2).build()), 0))
                .branch("around_last_step", maskZero(new LastTimeStep(lstm(5).build()), 0)));
        cases.put("mask_zero_with_mask", list(sequence(), maskZero(lstm(5).build(), 0), lstm(2)).masked());

        cases.put("mask_conv_1d", convolutions(NCW).masked());
        cases.put("mask_conv_1d_passed_on", graph(sequence()).masked()
                .branch("truncate", conv1d(2, 3, 2, Truncate).padding(1), globalPool(AVG))
                .branch("same", conv1d(2, 2, 2, Same), simpleRnn(3))
                .branch("causal", conv1d(2, 3, 1, Causal), globalPool(AVG))
                .branch("pooling", pool1d(MAX, 2, 1, 0, Truncate), globalPool(AVG))
                .branch("pooling_same", pool1d(MAX, 3, 1, 0, Same), globalPool(AVG)));
        cases.put("mask_conv_1d_causal_strided", graph(sequence()).masked()
                .branch("wide", conv1d(2, 4, 2, Causal), simpleRnn(2))
                .branch("dilated", conv1d(2, 2, 3, Causal).dilation(2, 1), simpleRnn(2)));
        cases.put("mask_conv_1d_nwc", list(sequence(NWC), conv1d(5, 3, 1, Same).rnnDataFormat(NWC),
                pool1d(AVG, 2, 2, 0, Same), simpleRnn(2).dataFormat(NWC)).masked());
        cases.put("mask_pool_1d", pools(NCW).masked());
        cases.put("resize_1d", graph(InputType.recurrent(2, 5))
                .branch("padding", new ZeroPadding1DLayer(1, 2))
                .branch("cropping", new Cropping1D(2, 1))
                .branch("upsampling", new Upsampling1D.Builder(3)));

        cases.put("quirk_mask_time_distributed", list(sequence(), new TimeDistributed(dense(2).build(), NCW)).masked()
                .note("TimeDistributed folds the data batch-major and the mask time-major, so it zeroes the wrong steps."));
        cases.put("quirk_global_pool_nwc", list(sequence(NWC), globalPool(AVG))
                .note("Without poolingDimensions the last axis is pooled, which in NWC holds the features."));
        cases.put("quirk_resize_nwc", graph(sequence(NWC))
                .branch("padding", new ZeroPadding1DLayer(1, 2))
                .branch("cropping", new Cropping1D(1, 0))
                .branch("upsampling", new Upsampling1D.Builder(2))
                .note("These layers know no format and resize the last axis, which in NWC holds the features."));
        cases.put("quirk_batch_norm_sequence", list(sequence(), lstm(4), batchNorm())
                .note("M2.1 takes the batch axis of a sequence for the channels, and crashes unless their sizes agree."));
    }

    private static Network cells(RNNFormat format) {
        return graph(sequence(format))
                .branch("lstm", lstm(2).dataFormat(format))
                .branch("lstm_activations", lstm(2).dataFormat(format).activation(Activation.SOFTSIGN)
                        .gateActivationFunction(Activation.HARDSIGMOID))
                .branch("graves", graves(2).dataFormat(format))
                .branch("graves_bidirectional", gravesBidirectional(2).dataFormat(format))
                .branch("simple", simpleRnn(2).dataFormat(format).activation(Activation.SIGMOID));
    }

    private static Network bidirectional(RNNFormat format) {
        return graph(sequence(format))
                .branch("concat", new Bidirectional(Bidirectional.Mode.CONCAT, lstm(2).dataFormat(format).build()))
                .branch("add", new Bidirectional(Bidirectional.Mode.ADD, graves(2).dataFormat(format).build()))
                .branch("mul", new Bidirectional(Bidirectional.Mode.MUL, simpleRnn(2).dataFormat(format).build()))
                .branch("average", new Bidirectional(Bidirectional.Mode.AVERAGE, lstm(2).dataFormat(format).build()));
    }

    private static Network lastStep(RNNFormat format) {
        return graph(sequence(format))
                .branch("lstm", new LastTimeStep(lstm(5).dataFormat(format).build()))
                .branch("around_bidirectional", new LastTimeStep(new Bidirectional(lstm(2).dataFormat(format).build())))
                .branch("inside_bidirectional", new Bidirectional(new LastTimeStep(lstm(2).dataFormat(format)
                        .weightInit(WeightInit.XAVIER).activation(Activation.TANH).build()))); // No default reaches it.
    }

    private static Network convolutions(RNNFormat format) {
        return graph(sequence(format))
                .branch("truncate_padded", conv1d(2, 4, 2, Truncate).padding(1).rnnDataFormat(format))
                .branch("strict", conv1d(2, 3, 2, Strict).hasBias(false).rnnDataFormat(format))
                .branch("same", conv1d(2, 4, 1, Same).rnnDataFormat(format))
                .branch("same_strided", conv1d(2, 2, 3, Same).rnnDataFormat(format))
                .branch("dilated", conv1d(2, 2, 1, Truncate).dilation(3, 1).rnnDataFormat(format))
                .branch("causal_dilated", conv1d(2, 3, 1, Causal).dilation(2, 1).rnnDataFormat(format))
                .branch("causal_strided", conv1d(2, 3, 2, Causal).rnnDataFormat(format));
    }

    private static Network pools(RNNFormat format) {
        var network = graph(sequence(format));
        for (var type : new PoolingType[] {MAX, AVG, PNORM})
            network.branch(lower(type) + "_padded", pool1d(type, 3, 2, 1, Truncate))
                    .branch(lower(type) + "_same", pool1d(type, 2, 3, 0, Same));
        return network;
    }

    private static Layer maskZero(Layer layer, double value) { return new MaskZeroLayer(layer, value); }
}
