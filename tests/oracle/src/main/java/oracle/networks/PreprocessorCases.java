package oracle.networks;

import static oracle.networks.Network.*;
import static oracle.networks.Parts.*;
import static org.deeplearning4j.nn.conf.layers.PoolingType.*;

import java.util.Map;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;
import org.deeplearning4j.nn.conf.preprocessor.*;
import org.deeplearning4j.nn.modelimport.keras.preprocessors.TensorFlowCnnToFeedForwardPreProcessor;
import org.deeplearning4j.preprocessors.*;
import org.nd4j.linalg.dataset.api.preprocessor.*;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Preprocessors between layers, and the normalizers stored beside a network. */
@SuppressWarnings("deprecation")
final class PreprocessorCases {
    static void addTo(Map<String, Network> cases) {
        cases.put("preprocessor_flat_image", list(InputType.convolutionalFlat(4, 5, 3), conv(2, 3, 2), softmax(3)));
        cases.put("preprocessor_dense_to_image", list(vector(5), dense(24),
                new FeedForwardToCnnPreProcessor(3, 4, 2), conv(3, 2, 3), softmax(2)));
        for (var format : Convolution3D.DataFormat.values()) {
            boolean first = format == Convolution3D.DataFormat.NCDHW;
            cases.put("preprocessor_volume_" + lower(format), list(vector(48),
                    new FeedForwardToCnn3DPreProcessor(2, 3, 4, 2, first),
                    new Convolution3D.Builder(1, 2, 2).nIn(2).nOut(3).dataFormat(format),
                    new Cnn3DToFeedForwardPreProcessor(2, 2, 3, 3, first), softmax(2).nIn(36)).untyped());
        }
        for (var format : RNNFormat.values()) {
            cases.put("preprocessor_video_" + lower(format), video(format));
            cases.put("preprocessor_flatten_rnn_" + lower(format), list(sequence(format), lstm(5).dataFormat(format),
                    new KerasFlattenRnnPreprocessor(5, 7), dense(3), softmax(2)));
        }
        cases.put("mask_video", video(RNNFormat.NCW).masked());
        cases.put("mask_zero_flatten_rnn", list(sequence(),
                new MaskZeroLayer(lstm(5).build(), 0),
                new KerasFlattenRnnPreprocessor(5, 7), softmax(2)).paddedWith(0));
        cases.put("preprocessor_video_dense", list(InputType.recurrent(24, 5), new RnnToCnnPreProcessor(3, 4, 2),
                conv(3, 2, 2), dense(6), lstm(3), stepSoftmax(2)));
        cases.put("preprocessor_image_to_sequence", list(image(), conv(2, 3, 2).stride(2, 2), lstm(5), stepSoftmax(3)));
        cases.put("preprocessor_folded_output", list(sequence(), lstm(5), softmax(2)));
        cases.put("preprocessor_composable", list(InputType.recurrent(12, 5),
                new ComposableInputPreProcessor(new RnnToFeedForwardPreProcessor(), new FeedForwardToCnnPreProcessor(3, 2, 2)),
                conv(3, 2, 1).nIn(2),
                new ComposableInputPreProcessor(new CnnToFeedForwardPreProcessor(2, 2, 3), new FeedForwardToRnnPreProcessor()),
                stepSoftmax(2).nIn(12)).untyped());
        cases.put("preprocessor_vertices", graph(InputType.convolutional(4, 2, 3))
                .branch("flatten", new CnnToFeedForwardPreProcessor(4, 2, 3))
                .branch("tensorflow_flatten", new TensorFlowCnnToFeedForwardPreProcessor(4, 2, 3))
                .branch("permute", new PermutePreprocessor(3, 1, 2))
                .branch("permute_with_batch", new PermutePreprocessor(0, 2, 3, 1))
                .branch("reshape", new ReshapePreprocessor(new long[] {3, 4, 2}, new long[] {6, 4}, false, RNNFormat.NCW))
                .branch("reshape_with_batch", new ReshapePreprocessor(new long[] {1, 3, 4, 2}, new long[] {1, 2, 12}, true, RNNFormat.NWC)));
        cases.put("preprocessor_keras_import", list(sequence(), new PermutePreprocessor(2, 1), lstm(4).nIn(7),
                new ReshapePreprocessor(new long[] {4, 3}, new long[] {2, 3, 2}, false, CNN2DFormat.NCHW), conv(3, 2, 1).nIn(2),
                new TensorFlowCnnToFeedForwardPreProcessor(2, 2, 3), softmax(2).nIn(12)).untyped());

        InputType tile = InputType.convolutional(4, 2, 3);
        var standardize = new NormalizerStandardize();
        standardize.fitLabel(true);
        var minMax = new NormalizerMinMaxScaler(-1, 2);
        minMax.fitLabel(true);
        var multiStandardize = new MultiNormalizerStandardize();
        multiStandardize.fitLabel(true);
        var multiMinMax = new MultiNormalizerMinMaxScaler(-0.5, 1);
        cases.put("normalizer_standardize_labels", list(vector(5), dense(3), linear(2)).normalized(standardize));
        cases.put("normalizer_standardize_image", list(tile, conv(2, 3, 2), linear(2)).normalized(new NormalizerStandardize()));
        cases.put("normalizer_min_max_labels", list(sequence(), lstm(5),
                new RnnOutputLayer.Builder(LossFunction.MSE).nOut(2)).normalized(minMax));
        cases.put("normalizer_min_max", list(vector(5), softmax(3)).normalized(new NormalizerMinMaxScaler()));
        cases.put("normalizer_image", list(tile, conv(2, 3, 2), softmax(3)).normalized(new ImagePreProcessingScaler(-1, 0.5)));
        cases.put("normalizer_multi_standardize", twoHeads().normalized(multiStandardize));
        cases.put("normalizer_multi_min_max", twoHeads().normalized(multiMinMax));
        cases.put("normalizer_multi_hybrid", twoHeads().normalized(new MultiNormalizerHybrid()
                .standardizeAllInputs().minMaxScaleInput(1, -1, 1).standardizeOutput(1)));
    }

    private static Network video(RNNFormat format) {
        return list(InputType.recurrent(24, 5, format), new RnnToCnnPreProcessor(3, 4, 2, format), conv(3, 2, 2),
                pool(MAX, 1, 2).stride(1, 1), new CnnToRnnPreProcessor(2, 2, 3, format), simpleRnn(3).dataFormat(format),
                stepSoftmax(2).dataFormat(format));
    }

    private static Network twoHeads() {
        return graph(vector(5), sequence()).chain("history", "in1", lstm(2), globalPool(AVG))
                .add("joined", dense(6), "in", "history")
                .chain("first", "joined", linear(3)).chain("second", "joined", linear(2));
    }
}
