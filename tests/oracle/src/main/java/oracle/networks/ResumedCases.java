package oracle.networks;

import static oracle.networks.Network.*;
import static oracle.networks.Parts.*;
import static org.deeplearning4j.nn.conf.GradientNormalization.*;
import static org.nd4j.linalg.activations.Activation.*;
import static org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction.*;
import static org.nd4j.linalg.schedule.ScheduleType.*;

import java.util.*;
import java.util.function.DoubleSupplier;
import oracle.networks.RecordResumed.Run;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.constraint.*;
import org.deeplearning4j.nn.conf.graph.rnn.DuplicateToTimeSeriesVertex;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.misc.*;
import org.deeplearning4j.nn.conf.layers.objdetect.Yolo2OutputLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.variational.VariationalAutoencoder;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.*;
import org.nd4j.linalg.learning.regularization.*;
import org.nd4j.linalg.lossfunctions.impl.*;
import org.nd4j.linalg.schedule.*;

/** Networks whose training is interrupted by a save. */
final class ResumedCases {
    static Map<String, Run> all() {
        var runs = new TreeMap<String, Run>();
        addUpdaters(runs);
        addGradients(runs);
        addWindows(runs);
        addLosses(runs);
        return runs;
    }

    private static void addUpdaters(Map<String, Run> runs) {
        var every = graph(vector(3));
        for (IUpdater updater : List.of(new Sgd(0.1), new Nesterovs(0.05, 0.8), new Adam(0.02, 0.8, 0.95, 1e-3),
                new AdaMax(0.02, 0.8, 0.95, 0.1), new Nadam(0.02, 0.8, 0.95, 1e-3), new AMSGrad(0.02, 0.8, 0.7, 1e-3),
                new AdaGrad(0.1, 1e-2), new AdaDelta(0.9, 1e-4), new RmsProp(0.01, 0.9, 1e-2), new NoOp()))
            every.branch(lower(updater.getClass().getSimpleName()), softmax(2).updater(updater));
        runs.put("updaters", new Run(every));
        runs.put("blocks", new Run(list(vector(5), dense(4), dense(3).biasUpdater(new Nesterovs(0.05)), batchNorm(),
                new AutoEncoder.Builder().nOut(4), dense(3).updater(new Adam(0.02)),
                new VariationalAutoencoder.Builder().encoderLayerSizes(3).decoderLayerSizes(2).nOut(2), softmax(3))
                .with(c -> c.updater(new Adam(0.01)))));
        runs.put("frozen", new Run(list(vector(5), dense(4), new FrozenLayer(dense(3).build()), dense(4),
                new FrozenLayerWithBackprop(dense(3).build()), softmax(2)).with(c -> c.updater(new Adam(0.02)))));
        runs.put("image", new Run(list(InputType.convolutional(6, 5, 2), conv(3, 2, 3).hasBias(false), batchNorm(),
                new SeparableConvolution2D.Builder(2, 1).nOut(2).depthMultiplier(2),
                new DepthwiseConvolution2D.Builder(1, 2).depthMultiplier(2), new Deconvolution2D.Builder(2, 1).nOut(2),
                softmax(3)).with(c -> c.updater(new Adam(0.005)))));
        runs.put("recurrent", new Run(list(sequence(), graves(2), new Bidirectional(lstm(2).build()), stepSoftmax(2))
                .masked().scoredUnderMask()
                .with(c -> c.updater(new Adam(0.02)).biasUpdater(new RmsProp(0.01)).l2(0.01)
                        .gradientNormalization(ClipL2PerParamType).gradientNormalizationThreshold(0.05))));
        runs.put("schedules", new Run(graph(vector(3))
                .branch("step", softmax(2).updater(new Adam(new StepSchedule(ITERATION, 0.05, 0.5, 7))))
                .branch("cycle", softmax(2).updater(new Sgd(new CycleSchedule(ITERATION, 0.02, 0.2, 11, 3, 0.5))))
                .branch("momentum", softmax(2).updater(new Nesterovs(0.05, new MapSchedule(ITERATION, Map.of(0, 0.5, 9, 0.9)))))
                .branch("penalties", softmax(2).updater(new AdaGrad(0.1)).regularization(List.of(
                        new L2Regularization(new ExponentialSchedule(ITERATION, 0.5, 0.9)),
                        new L1Regularization(new InverseSchedule(ITERATION, 0.1, 0.2, 1)),
                        new WeightDecay(new SigmoidSchedule(ITERATION, 0.02, 0.3, 10), false))))));
        runs.put("epochs", new Run(list(vector(3), softmax(2))
                .with(c -> c.updater(new Adam(new ExponentialSchedule(EPOCH, 0.1, 0.8)))), (labels, masks, random) -> {}, true));
    }

    private static void addGradients(Map<String, Run> runs) {
        var every = graph(vector(3)).with(c -> c.updater(new Nesterovs(0.03)).l1(0.01).l2(0.2).l2Bias(0.1));
        for (var method : GradientNormalization.values())
            every.branch(lower(method), softmax(3).gradientNormalization(method).gradientNormalizationThreshold(0.1));
        runs.put("normalizations", new Run(every));
        runs.put("decay", new Run(list(vector(5), dense(4).hasLayerNorm(true).l2(0.2),
                dense(4).hasLayerNorm(true).weightDecay(0.5).weightDecayBias(0.2), softmax(2).weightDecay(0.01, false))
                .with(c -> c.updater(new Adam(0.02)))));
        runs.put("embedding", new Run(list(vector(1), new EmbeddingLayer.Builder().nIn(9).nOut(3), softmax(2).nIn(3)).untyped().indices(9, 1)
                .with(c -> c.updater(new Adam(0.02)).l2(0.1).gradientNormalization(RenormalizeL2PerLayer))));
        runs.put("tokens", new Run(list(InputType.recurrent(1, 5), new EmbeddingSequenceLayer.Builder().nIn(9).nOut(3),
                stepSoftmax(2).dataFormat(RNNFormat.NCW).nIn(3)).untyped().indices(9, 1, 5).with(c -> c.updater(new Adam(0.02)))));
        runs.put("attention_vertex", new Run(graph(sequence()).branch("lstm", lstm(2))
                .add("attention", new AttentionVertex.Builder().nInQueries(2).nInKeys(2).nInValues(2).nOut(2).nHeads(1)
                        .projectInput(true).build(), "lstm", "lstm", "lstm").chain("out", "attention", stepSoftmax(2))
                .with(c -> c.updater(new Nesterovs(0.05, 0.8)).gradientNormalization(ClipL2PerLayer)
                        .gradientNormalizationThreshold(0.1))));
        runs.put("summed", new Run(list(vector(5), dense(3), softmax(2))
                .with(c -> c.updater(new Nesterovs(0.02)).l2(0.2).miniBatch(false))));
        runs.put("constraints", new Run(list(InputType.convolutional(4, 3, 2),
                conv(3, 2, 3).constrainWeights(new MaxNormConstraint(0.9, 1, 2, 3)),
                dense(4).constrainWeights(new UnitNormConstraint(0)).constrainBias(new NonNegativeConstraint()),
                softmax(3).constrainWeights(new MinMaxNormConstraint(0.6, 0.8, 1))).with(c -> c.updater(new Sgd(0.1)))));
        for (var method : List.of(RenormalizeL2PerLayer, ClipL2PerParamType, ClipElementWiseAbsoluteValue))
            runs.put("statistics_" + lower(method), new Run(list(vector(5), dense(3), batchNorm(), softmax(2))
                    .with(c -> c.updater(new Sgd(0.05)).gradientNormalization(method).gradientNormalizationThreshold(0.02))));
        for (var padding : List.of(Samples.Padding.RIGHT, Samples.Padding.LEFT))
            runs.put("last_lstm_" + lower(padding), new Run(list(sequence(), new LastTimeStep(lstm(3).build()), softmax(2))
                    .masked(padding).with(c -> c.updater(new Sgd(0.3)))));
        runs.put("last_graves_left", new Run(list(sequence(), new LastTimeStep(graves(3).build()), softmax(2))
                .masked(Samples.Padding.LEFT).with(c -> c.updater(new Sgd(0.3)))));
    }

    private static void addWindows(Map<String, Run> runs) {
        runs.put("windows_lstm", new Run(list(sequence(), lstm(3), graves(2), stepSoftmax(2)).truncated(3)
                .with(c -> c.updater(new Adam(0.01)))));
        runs.put("windows_masked", new Run(list(sequence(), simpleRnn(3), stepSoftmax(2)).truncated(4)
                .masked().scoredUnderMask().with(c -> c.updater(new RmsProp(0.005)))));
        runs.put("windows_graph", new Run(graph(sequence(), vector(2))
                .add("repeated", new DuplicateToTimeSeriesVertex("in"), "in1").add("both", new MergeVertex(), "in", "repeated")
                .chain("out", "both", lstm(3), dense(2), stepSoftmax(2)).truncated(2).with(c -> c.updater(new Sgd(0.05)))));
    }

    private static void addLosses(Map<String, Run> runs) {
        runs.put("label_masks", new Run(graph(sequence()).with(c -> c.updater(new Sgd(0.1)))
                .branch("pooled", globalPool(PoolingType.AVG))
                .add("mse", linear(3), "pooled").add("xent", output(4, XENT, SIGMOID), "pooled").add("rows", softmax(2), "pooled")
                .branch("steps", new RnnOutputLayer.Builder(MEAN_ABSOLUTE_ERROR).nOut(2).activation(TANH)), (labels, masks, random) -> {
                    for (int i = 0; i < masks.length; i++)
                        masks[i] = filled(i == 2 ? new long[] {4, 1} : labels[i].shape(), () -> random.nextInt(3) > 0 ? 1 : 0);
                }));
        runs.put("centres", new Run(list(vector(5), dense(3), new CenterLossOutputLayer.Builder(MCXENT).nOut(2)
                .activation(SOFTMAX).lambda(0.3).alpha(0.4)).with(c -> c.updater(new Adam(0.02)).l2(0.01)
                        .gradientNormalization(ClipL2PerLayer).gradientNormalizationThreshold(0.2))));
        runs.put("other_losses", new Run(graph(vector(3)).with(c -> c.updater(new Sgd(0.05)))
                .branch("f_sigmoid", linear(1).lossFunction(new LossFMeasure(2)).activation(SIGMOID))
                .branch("f_softmax", linear(2).lossFunction(new LossFMeasure(0.5)).activation(SOFTMAX))
                .branch("mixture", linear(12).lossFunction(LossMixtureDensity.builder().gaussians(3).labelWidth(2).build()))
                .branch("ranking", linear(4).lossFunction(new LossMultiLabel()).activation(TANH)), (labels, masks, random) -> {
                    labels[0] = Nd4j.createFromArray(new float[][] {{1}, {0}, {1}, {1}});
                    labels[1] = Nd4j.hstack(labels[0], labels[0].rsub(1));
                    labels[2] = filled(new long[] {4, 2}, () -> random.nextInt(-99, 99) / 50.0);
                    labels[3] = Nd4j.createFromArray(new float[][] {{1, 0, 0, 1}, {0, 0, 0, 0}, {0, 1, 0, 0}, {1, 1, 1, 0}});
                }));
        var boxes = Nd4j.createFromArray(new float[][] {{1, 1.5f}, {2, 0.8f}});
        runs.put("yolo", new Run(list(InputType.convolutional(3, 4, 2), conv(14, 1, 1).activation(IDENTITY),
                new Yolo2OutputLayer.Builder().boundingBoxPriors(boxes).lambdaCoord(3).lambdaNoObj(0.4))
                .with(c -> c.updater(new Sgd(0.01))), (labels, masks, random) -> labels[0] = objects(random)));
    }

    /** Two images of 3 by 4 cells, with an object of one of two classes in some of the cells. */
    private static INDArray objects(Random random) {
        var labels = new float[2][6][3][4];
        for (float[][][] image : labels)
            for (int cell = random.nextInt(3); cell < 12; cell += 4) {
                int[] place = {cell % 4, cell / 4};
                for (int axis = 0; axis < 2; axis++) {
                    float centre = place[axis] + random.nextInt(10, 90) / 100f, half = random.nextInt(20, 120) / 100f;
                    image[axis][place[1]][place[0]] = centre - half;
                    image[2 + axis][place[1]][place[0]] = centre + half;
                }
                image[4 + random.nextInt(2)][place[1]][place[0]] = 1;
            }
        return Nd4j.createFromArray(labels);
    }

    private static INDArray filled(long[] shape, DoubleSupplier value) {
        INDArray array = Nd4j.create(shape);
        for (int i = 0; i < array.length(); i++) array.putScalar(i, value.getAsDouble());
        return array;
    }
}
