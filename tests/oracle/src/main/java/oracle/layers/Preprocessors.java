package oracle.layers;

import static oracle.layers.Case.FEATURES;
import static oracle.layers.Padding.BATCH;
import static oracle.layers.Padding.TIME;

import java.util.List;
import org.deeplearning4j.nn.api.MaskState;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.preprocessor.*;
import org.deeplearning4j.nn.modelimport.keras.preprocessors.TensorFlowCnnToFeedForwardPreProcessor;
import org.deeplearning4j.preprocessors.KerasFlattenRnnPreprocessor;
import org.deeplearning4j.preprocessors.PermutePreprocessor;
import org.deeplearning4j.preprocessors.ReshapePreprocessor;
import org.nd4j.linalg.api.ndarray.INDArray;

/** The cases for every InputPreProcessor. */
final class Preprocessors {
  private static final int C = 2, H = 3, W = 4, D = 6, IMAGES = 5, FRAMES = 6;

  static void addTo(List<Case> cases) {
    for (RNNFormat format : RNNFormat.values()) {
      sequences(cases, format);
      imageSequences(cases, format);
    }
    images(cases);
  }

  private static void sequences(List<Case> cases, RNNFormat format) {
    var fold = new RnnToFeedForwardPreProcessor(format);
    long[] shape = Case.shape(format, BATCH, FEATURES, TIME);
    for (Padding padding : Padding.ALL) {
      cases.add(new Case(format, padding).sequence(format, padding).run(fold));
      cases.add(new Case(format, padding).arg("format", format)
          .input(foldedMask(fold, padding), TIME * BATCH, FEATURES)
          .run(new FeedForwardToRnnPreProcessor(format)));
      cases.add(new Case(format, padding).sequence(format, padding)
          .arg("depth", FEATURES).arg("tsLength", -TIME)
          .run(new KerasFlattenRnnPreprocessor(FEATURES, -TIME)));
    }
    for (Padding padding : Padding.USUAL) {
      cases.add(new Case(format, padding).sequence(format, padding)
          .arg("permutationIndices", List.of(2, 1)).run(new PermutePreprocessor(2, 1)));
      cases.add(new Case(format, padding).sequence(format, padding).arg("targetShape", List.of(2, 10))
          .run(new ReshapePreprocessor(new long[] {shape[1], shape[2]}, new long[] {2, 10}, false, format)));
      cases.add(new Case(format, padding).sequence(format, padding)
          .run(new ComposableInputPreProcessor(fold, new FeedForwardToCnnPreProcessor(1, 2, 2))));
    }
  }

  private static void imageSequences(List<Case> cases, RNNFormat format) {
    var fold = new RnnToCnnPreProcessor(H, W, C, format);
    for (Padding padding : List.of(Padding.NONE, Padding.MIXED)) {
      cases.add(image(format, padding).arg("format", format)
          .input(padding.mask(), Case.shape(format, IMAGES, C * H * W, FRAMES)).run(fold));
      cases.add(image(format, padding).arg("format", format)
          .input(foldedMask(fold, padding), FRAMES * IMAGES, C, H, W)
          .run(new CnnToRnnPreProcessor(H, W, C, format)));
    }
  }

  @SuppressWarnings("deprecation")
  private static void images(List<Case> cases) {
    for (CNN2DFormat format : CNN2DFormat.values()) {
      long[] shape = format == CNN2DFormat.NCHW ? new long[] {IMAGES, C, H, W} : new long[] {IMAGES, H, W, C};
      cases.add(image(format).arg("format", format).input(null, shape)
          .run(new CnnToFeedForwardPreProcessor(H, W, C, format)));
    }
    cases.add(image("NCHW").input(null, IMAGES, C * H * W).run(new FeedForwardToCnnPreProcessor(H, W, C)));
    cases.add(image("NCHW").input(null, IMAGES, C, H, W).run(new TensorFlowCnnToFeedForwardPreProcessor(H, W, C)));
    cases.add(image("NCHW").arg("permutationIndices", List.of(2, 3, 1)).input(null, IMAGES, C, H, W)
        .run(new PermutePreprocessor(2, 3, 1)));
    for (boolean first : List.of(true, false)) {
      String format = first ? "NCDHW" : "NDHWC";
      long[] shape = first ? new long[] {IMAGES, C, D, H, W} : new long[] {IMAGES, D, H, W, C};
      cases.add(image(format).arg("format", format).arg("inputDepth", D).input(null, shape)
          .run(new Cnn3DToFeedForwardPreProcessor(D, H, W, C, first)));
      cases.add(image(format).arg("format", format).arg("inputDepth", D).input(null, IMAGES, C * D * H * W)
          .run(new FeedForwardToCnn3DPreProcessor(D, H, W, C, first)));
    }
  }

  private static Case image(Object... name) {
    return new Case(name).batch(IMAGES).arg("inputHeight", H).arg("inputWidth", W).arg("numChannels", C);
  }

  /** The mask as DL4J's own fold leaves it. */
  private static INDArray foldedMask(InputPreProcessor fold, Padding padding) {
    INDArray mask = padding.mask();
    return mask == null ? null : fold.feedForwardMaskArray(mask, MaskState.Active, mask.rows()).getFirst();
  }
}
