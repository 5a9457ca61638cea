package oracle.networks;

import static oracle.networks.Network.*;
import static oracle.networks.Parts.*;
import static org.nd4j.linalg.activations.Activation.*;
import static org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction.*;

import java.util.List;
import java.util.Map;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.constraint.MaxNormConstraint;
import org.deeplearning4j.nn.conf.dropout.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.graph.rnn.LastTimeStepVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.misc.*;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.weightnoise.DropConnect;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.*;
import org.nd4j.linalg.lossfunctions.impl.*;
import org.nd4j.linalg.schedule.*;

/** Losses, penalties, dropout, frozen layers and updaters. */
final class TrainingCases {
    static void addTo(Map<String, Network> cases) {
        addLosses(cases);
        for (IUpdater updater : List.of(new Sgd(0.1), new Nesterovs(0.1, 0.8), new Adam(0.05, 0.8, 0.95, 1e-6),
                new AdaMax(0.05, 0.8, 0.95, 1e-6), new Nadam(0.05, 0.8, 0.95, 1e-6), new AMSGrad(0.05, 0.8, 0.95, 1e-6),
                new AdaGrad(0.1, 1e-5), new AdaDelta(0.9, 1e-4),
                new RmsProp(0.05, 0.9, 1e-6), new NoOp()))
            cases.put("updater_" + lower(updater.getClass().getSimpleName()), learner().with(c -> c.updater(updater)));
        cases.put("updater_adabelief", list(vector(5), softmax(2)).with(c -> c.updater(new AdaBelief(0.05))).scored()
                .note("M2.1 crashes when it trains with AdaBelief, so there are no trained outputs."));
        cases.put("updater_schedule", learner()
                .with(c -> c.updater(new Sgd(new ExponentialSchedule(ScheduleType.ITERATION, 0.2, 0.5)))));
        cases.put("updater_clipping", learner().with(c -> c.updater(new Sgd(0.1))
                .gradientNormalization(GradientNormalization.ClipElementWiseAbsoluteValue).gradientNormalizationThreshold(0.2)));
        cases.put("updater_l1_l2", learner().with(c -> c.updater(new Sgd(0.1)).l1(0.02).l2(0.3).l1Bias(0.05).l2Bias(0.1)));
        cases.put("updater_weight_decay", learner().with(c -> c.updater(new Sgd(0.1)).weightDecay(0.3)));
        cases.put("updater_per_layer", list(vector(5), dense(3).updater(new Adam(0.02)).biasUpdater(new Sgd(0.3))
                .constrainWeights(new MaxNormConstraint(0.5, 1)), softmax(2).updater(new Sgd(0.1))).trained());

        cases.put("penalty_sequence", list(sequence(), conv1d(2, 3, 1, ConvolutionMode.Same), graves(3), simpleRnn(5),
                new Bidirectional(lstm(2).build()), stepSoftmax(2))
                .with(c -> c.l1(0.02).l2(0.3).l2Bias(0.1)).scored());
        cases.put("penalty_image", list(InputType.convolutional(4, 5, 3), conv(2, 2, 2), batchNorm(),
                new SeparableConvolution2D.Builder(2, 3).nOut(3), softmax(2)).with(c -> c.l1(0.02).l2(0.3)).scored());
        cases.put("frozen_list", list(vector(5), new FrozenLayer(dense(6).build()), dense(3),
                new FrozenLayerWithBackprop(dense(5).build()), softmax(2)).with(c -> c.updater(new Sgd(0.1))).trained());
        cases.put("frozen_graph", graph(sequence()).masked()
                .branch("out", new FrozenLayerWithBackprop(lstm(5).build()), new LastTimeStepVertex("in"),
                        new FrozenLayerWithBackprop(batchNorm().build()), softmax(2))
                .with(c -> c.updater(new Sgd(0.1)).trainingWorkspaceMode(WorkspaceMode.NONE)).trained());
        cases.put("frozen_vertex", graph(vector(5)).branch("out", dense(3), new FrozenVertex(new ScaleVertex(2)), softmax(2)));
        cases.put("dropout_kinds", list(InputType.convolutional(4, 5, 3),
                conv(2, 2, 3).dropOut(new SpatialDropout(0.7)), new DropoutLayer(0.6), dense(6).dropOut(0.8),
                dense(5).dropOut(new AlphaDropout(0.9)), dense(3).dropOut(new GaussianDropout(0.3)),
                dense(5).dropOut(new GaussianNoise(0.2)), softmax(2).weightNoise(new DropConnect(0.75))));
        cases.put("dropout_sequence", list(sequence(), lstm(5).dropOut(0.8), new DropoutLayer(0.6),
                simpleRnn(3).dropOut(new SpatialDropout(0.7)), stepSoftmax(2).dropOut(0.9)));
    }

    private static void addLosses(Map<String, Network> cases) {
        cases.put("loss_regression", graph(vector(5)).scored()
                .branch("mse", output(3, MSE, IDENTITY)).branch("l2", output(2, L2, TANH))
                .branch("mae", output(3, MEAN_ABSOLUTE_ERROR, IDENTITY)).branch("l1", output(2, L1, IDENTITY)));
        cases.put("loss_classification", graph(vector(5)).scored()
                .branch("mcxent", softmax(3)).branch("likelihood", output(2, NEGATIVELOGLIKELIHOOD, SOFTMAX))
                .branch("xent", output(3, XENT, SIGMOID)));
        cases.put("loss_positive", graph(vector(5)).scored()
                .branch("kl", output(3, KL_DIVERGENCE, SOFTMAX)).branch("poisson", output(2, POISSON, SOFTPLUS))
                .branch("msle", output(3, MEAN_SQUARED_LOGARITHMIC_ERROR, SIGMOID)));
        cases.put("loss_margin", graph(vector(5)).scored()
                .branch("hinge", output(3, HINGE, IDENTITY)).branch("squared_hinge", output(2, SQUARED_HINGE, TANH))
                .branch("cosine", output(3, COSINE_PROXIMITY, IDENTITY)));
        cases.put("loss_percentage", list(vector(5), output(3, MEAN_ABSOLUTE_PERCENTAGE_ERROR, SIGMOID)).scored());
        cases.put("loss_sparse", list(vector(5), output(3, SPARSE_MCXENT, SOFTMAX)).scored());
        cases.put("loss_weighted", graph(vector(5)).scored()
                .branch("mcxent", softmax(3).lossFunction(new LossMCXENT(Nd4j.createFromArray(new float[][] {{0.5f, 1, 2}}))))
                .branch("mse", linear(2).lossFunction(new LossMSE(Nd4j.createFromArray(new float[][] {{0.3f, 2}})))));
        cases.put("loss_layer", list(vector(5), dense(3), new LossLayer.Builder(MCXENT).activation(SOFTMAX)).scored());
        cases.put("loss_center", list(vector(5), dense(3),
                new CenterLossOutputLayer.Builder(MCXENT).nOut(2).activation(SOFTMAX).lambda(0.1)).scored());
        cases.put("loss_sequence", list(sequence(), lstm(5), new RnnLossLayer.Builder(MSE).activation(SIGMOID)).scored());
        for (var format : RNNFormat.values())
            cases.put("loss_masked_" + lower(format), list(sequence(format), lstm(5).dataFormat(format),
                    stepSoftmax(2).dataFormat(format)).masked().scoredUnderMask());
        cases.put("loss_feature_mask_only", list(sequence(), lstm(5), stepSoftmax(2)).masked().scored());
        for (var format : CNN2DFormat.values())
            cases.put("loss_image_" + lower(format), list(InputType.convolutional(4, 5, 2, format), conv(3, 1, 4).dataFormat(format),
                    new CnnLossLayer.Builder(MCXENT).activation(SOFTMAX).format(format)).scored());
        var first = Convolution3D.DataFormat.NCDHW;
        cases.put("loss_volume", list(InputType.convolutional3D(first, 2, 4, 5, 1),
                new Convolution3D.Builder(1, 1, 4).nOut(3).dataFormat(first),
                new Cnn3DLossLayer.Builder(first).lossFunction(MCXENT).activation(SOFTMAX)).scored());
    }

    private static Network learner() { return list(vector(5), dense(3), softmax(2)).trained(); }
}
