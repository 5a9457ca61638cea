package oracle.layers;

import static oracle.layers.Case.FEATURES;
import static oracle.layers.Padding.BATCH;
import static org.deeplearning4j.nn.conf.RNNFormat.NCW;
import static org.deeplearning4j.nn.conf.RNNFormat.NWC;

import java.util.List;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.conf.layers.misc.RepeatVector;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.util.MaskLayer;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.factory.Nd4j;

/** The cases for the layers that wrap another or act on the mask. */
final class Wrappers {
  private static final int UNITS = 2;

  static void addTo(List<Case> cases) {
    for (RNNFormat format : RNNFormat.values()) {
      for (Padding padding : Padding.ALL) {
        for (String rnn : List.of("LSTM", "SimpleRnn")) {
          Case c = new Case(rnn, format, padding).maskedLoss(format, padding);
          cases.add(maskZero(c, rnn, format, padding, Padding.NONE));
        }
        cases.add(new Case(format, padding).sequence(format, padding).arg("underlying", "LSTM")
            .run(new LastTimeStep(rnn("LSTM", format))));
      }
      for (Padding padding : Padding.USUAL) {
        cases.add(new Case(format, padding).sequence(format, padding).run(new TimeDistributed(dense(), format)));
        cases.add(bidirectional(Bidirectional.Mode.CONCAT, "SimpleRnn", format, padding));
      }
      cases.add(new Case(format).arg("format", format).arg("n", 5).input(null, BATCH, FEATURES)
          .run(new RepeatVector.Builder().repetitionFactor(5).dataFormat(format).build()));
    }
    cases.add(maskZero(new Case("LSTM", NCW, "incoming_mask"), "LSTM", NCW, Padding.RIGHT, Padding.LEFT));
    cases.add(maskZero(new Case("LSTM", NCW, "unmasked_loss"), "LSTM", NCW, Padding.RIGHT, Padding.NONE));
    cases.add(bidirectional(Bidirectional.Mode.CONCAT, "LSTM", NWC, Padding.RIGHT));
    for (var mode : List.of(Bidirectional.Mode.ADD, Bidirectional.Mode.MUL, Bidirectional.Mode.AVERAGE)) {
      cases.add(bidirectional(mode, "SimpleRnn", NWC, Padding.RIGHT));
    }

    for (Padding padding : Padding.ALL) {
      cases.add(new Case(NCW, padding).sequence(NCW, padding).run(new MaskLayer()));
    }
    cases.add(new Case(NWC, Padding.RIGHT).sequence(NWC, Padding.RIGHT).run(new MaskLayer()));
    var rows = Nd4j.createFromArray(1f, 0f, 1f);
    cases.add(new Case("rows").input(rows.reshape(BATCH, 1), BATCH, FEATURES).run(new MaskLayer()));
    cases.add(new Case("NCHW").input(rows.reshape(BATCH, 1, 1, 1), BATCH, FEATURES, 2, 5).run(new MaskLayer()));

    cases.add(new Case("rows").input(null, BATCH, FEATURES).run(new FrozenLayer(dense())));
    cases.add(new Case("rows").input(null, BATCH, FEATURES).run(new FrozenLayerWithBackprop(dense())));
  }

  private static Case maskZero(Case c, String rnn, RNNFormat format, Padding padding, Padding incoming) {
    float value = rnn.equals("LSTM") ? 0 : -1;
    return c.arg("format", format).arg("underlying", rnn).arg("maskingValue", value)
        .input(incoming.mask(), c.padded(format, padding, value))
        .run(new MaskZeroLayer(rnn(rnn, format), value));
  }

  private static Case bidirectional(Bidirectional.Mode mode, String rnn, RNNFormat format, Padding padding) {
    return new Case(mode, rnn, format, padding).sequence(format, padding).arg("mode", mode).arg("underlying", rnn)
        .run(new Bidirectional(mode, rnn(rnn, format)));
  }

  private static Layer rnn(String kind, RNNFormat format) {
    return kind.equals("LSTM")
        ? new LSTM.Builder().nIn(FEATURES).nOut(UNITS).activation(Activation.TANH).dataFormat(format).build()
        : new SimpleRnn.Builder().nIn(FEATURES).nOut(UNITS).activation(Activation.TANH).dataFormat(format).build();
  }

  private static Layer dense() {
    return new DenseLayer.Builder().nIn(FEATURES).nOut(UNITS).activation(Activation.TANH).build();
  }
}
