package oracle.networks;

import static oracle.networks.Network.*;
import static oracle.networks.Parts.*;

import java.util.Map;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.WorkspaceMode;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.misc.ElementWiseMultiplicationLayer;
import org.deeplearning4j.nn.conf.layers.variational.*;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.activations.impl.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Layers on vectors, activations, embeddings and data types. */
@SuppressWarnings("deprecation")
final class DenseCases {
    static void addTo(Map<String, Network> cases) {
        cases.put("dense_variants", graph(vector(5))
                .branch("no_bias", dense(3).hasBias(false))
                .branch("layer_norm", dense(3).hasLayerNorm(true))
                .branch("layer_norm_no_bias", dense(3).hasLayerNorm(true).hasBias(false))
                .branch("output_no_bias", softmax(2).hasBias(false))
                .branch("multiplication", new ElementWiseMultiplicationLayer.Builder().nIn(5).nOut(5))
                .branch("prelu", copy(), new PReLULayer.Builder().inputShape(5)));
        cases.put("dense_autoencoder", list(vector(5), new AutoEncoder.Builder(0.3).nOut(3), softmax(2)));
        cases.put("dense_variational", list(vector(5),
                variational(6).encoderLayerSizes(3, 2).decoderLayerSizes(2, 7).pzxActivationFunction(Activation.SOFTSIGN),
                variational(5).reconstructionDistribution(new BernoulliReconstructionDistribution()),
                variational(4).reconstructionDistribution(new CompositeReconstructionDistribution.Builder()
                        .addDistribution(2, new GaussianReconstructionDistribution())
                        .addDistribution(3, new ExponentialReconstructionDistribution()).build()),
                variational(3).lossFunction(Activation.TANH, LossFunction.MSE),
                linear(2)));
        // Locked batch normalization crashes inside a workspace.
        cases.put("norm_batch_vector", graph(vector(5)).with(c -> c.inferenceWorkspaceMode(WorkspaceMode.NONE))
                .branch("log_std", batchNorm().eps(0.01).decay(0.8))
                .branch("variance", batchNorm().useLogStd(false).eps(0.1))
                .branch("locked", batchNorm().lockGammaBeta(true))
                .branch("locked_values", batchNorm().lockGammaBeta(true).gamma(1.5).beta(-0.4).useLogStd(false))
                .branch("with_activation", batchNorm().activation(Activation.RELU)));

        var all = graph(vector(6)).branch("wide", new ScaleVertex(3.5));
        for (var activation : Activation.values())
            if (activation != Activation.RRELU) all.chain(lower(activation), "wide", new ActivationLayer(activation));
        cases.put("activation_defaults", all);
        cases.put("activation_options", graph(vector(6))
                .branch("elu_alpha", copy(), new ActivationLayer(new ActivationELU(0.4)))
                .branch("leaky_alpha", copy(), new ActivationLayer(new ActivationLReLU(0.3)))
                .branch("gelu_precise", copy(), new ActivationLayer(new ActivationGELU(true)))
                .branch("thresholded_theta", copy(), new ActivationLayer(new ActivationThresholdedReLU(0.4)))
                .branch("in_dense", dense(3).activation(new ActivationLReLU(0.2))));
        cases.put("activation_relu_options", graph(vector(6))
                .branch("max", copy(), new ActivationLayer(new ActivationReLU(1.2, null, null)))
                .branch("threshold", copy(), new ActivationLayer(new ActivationReLU(null, 0.5, null)))
                .branch("slope", copy(), new ActivationLayer(new ActivationReLU(null, null, 0.2)))
                .branch("threshold_slope", copy(), new ActivationLayer(new ActivationReLU(null, 0.5, 0.2)))
                .branch("all_three", copy(), new ActivationLayer(new ActivationReLU(1.2, 0.5, 0.2))));
        cases.put("activation_rrelu", graph(vector(6))
                .branch("default", copy(), new ActivationLayer(Activation.RRELU))
                .branch("bounds", copy(), new ActivationLayer(new ActivationRReLU(0.2, 0.6))));
        cases.put("activation_softmax_sequence", graph(sequence())
                .branch("layer", copy(), new ActivationLayer(Activation.SOFTMAX))
                .branch("convolution", new Convolution1DLayer.Builder(3, 2).nOut(2).activation(Activation.SOFTMAX)));
        cases.put("activation_softmax_image", graph(InputType.convolutional(4, 5, 3))
                .branch("layer", copy(), new ActivationLayer(Activation.SOFTMAX))
                .branch("convolution", conv(4, 3, 4).activation(Activation.SOFTMAX)));

        cases.put("embedding", graph(vector(1)).untyped().indices(9, 1)
                .branch("plain", new EmbeddingLayer.Builder().nIn(9).nOut(3))
                .branch("bias", new EmbeddingLayer.Builder().nIn(9).nOut(5).hasBias(true).activation(Activation.TANH),
                        softmax(2).nIn(5)));
        cases.put("embedding_sequence", list(sequence(), words().hasBias(true).activation(Activation.TANH),
                lstm(2).nIn(5), stepSoftmax(3).nIn(2)).untyped().indices(9, 7));
        cases.put("embedding_sequence_rank3", list(InputType.recurrent(1, 7), words(), globalPool(PoolingType.AVG),
                softmax(2).nIn(5)).untyped().indices(9, 1, 7));
        cases.put("embedding_sequence_nwc", list(sequence(), words().outputDataFormat(RNNFormat.NWC),
                lstm(2).nIn(5).dataFormat(RNNFormat.NWC)).untyped().indices(9, 7));
        cases.put("mask_embedding_sequence", graph(sequence()).untyped().indices(9, 7).masked()
                .branch("words", words().hasBias(true).activation(Activation.SIGMOID))
                .branch("pooled", words(), lstm(2).nIn(5), globalPool(PoolingType.AVG)));

        for (var type : new DataType[] {DataType.DOUBLE, DataType.HALF}) {
            cases.put("dtype_" + lower(type) + "_image", list(image(), conv(2, 3, 2), batchNorm(),
                    pool(PoolingType.MAX, 2, 2), dense(5), softmax(3)).with(c -> c.dataType(type)));
            cases.put("dtype_" + lower(type) + "_sequence",
                    list(sequence(), graves(5), stepSoftmax(2)).masked().with(c -> c.dataType(type)));
        }
    }

    private static VariationalAutoencoder.Builder variational(int latent) {
        return new VariationalAutoencoder.Builder().nOut(latent).encoderLayerSizes(3).decoderLayerSizes(2);
    }

    private static EmbeddingSequenceLayer.Builder words() {
        return new EmbeddingSequenceLayer.Builder().nIn(9).nOut(5).inputLength(7);
    }
}
