package oracle.layers;

import static oracle.layers.Case.FEATURES;
import static oracle.layers.Padding.BATCH;
import static oracle.layers.Padding.TIME;
import static org.deeplearning4j.nn.conf.RNNFormat.NCW;
import static org.deeplearning4j.nn.conf.RNNFormat.NWC;

import java.util.List;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.graph.rnn.*;
import org.deeplearning4j.nn.conf.preprocessor.RnnToFeedForwardPreProcessor;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** The cases for every weightless GraphVertex. */
final class Vertices {
  private static final long[] ROWS = {BATCH, FEATURES}, IMAGES = {BATCH, FEATURES, 2, 5};

  static void addTo(List<Case> cases) {
    overTime(cases);
    merges(cases);
    rearrangements(cases);
    stacks(cases);
    arithmetic(cases);
  }

  /** These have no format: DL4J takes axis 2 for time. The mask is that of a named input. */
  private static void overTime(List<Case> cases) {
    for (Padding padding : Padding.ALL) {
      cases.add(new Case(NCW, padding).sequence(NCW, padding).reference(padding)
          .run(new LastTimeStepVertex("in1")));
      cases.add(new Case(NCW, padding).arg("format", NCW).input(null, ROWS).reference(padding)
          .maskedLoss(NCW, padding).run(new DuplicateToTimeSeriesVertex("in1")));
      cases.add(new Case(NCW, padding).sequence(NCW, padding).reference(padding).arg("useMask", true)
          .run(new ReverseTimeSeriesVertex("in1")));
    }
    cases.add(new Case(NCW, "other_mask").sequence(NCW, Padding.NONE).reference(Padding.GAPS)
        .run(new LastTimeStepVertex("in1")));
    cases.add(new Case(NCW, "other_mask").sequence(NCW, Padding.NONE).reference(Padding.GAPS)
        .arg("useMask", true).run(new ReverseTimeSeriesVertex("in1")));
    for (Padding padding : List.of(Padding.NONE, Padding.RIGHT)) {
      cases.add(new Case(NCW, padding, "unnamed").sequence(NCW, padding).arg("useMask", false)
          .run(new ReverseTimeSeriesVertex()));
    }
  }

  private static void merges(List<Case> cases) {
    for (RNNFormat format : RNNFormat.values()) {
      for (Padding padding : Padding.USUAL) {
        MergeVertex merge = new MergeVertex();
        merge.setMergeAxis(format == NCW ? 1 : 2);
        cases.add(new Case(format, padding).sequence(format, padding)
            .input(padding.mask(), Case.shape(format, BATCH, 2, TIME)).run(merge));
      }
    }
    for (Padding second : List.of(Padding.GAPS, Padding.NONE)) {
      MergeVertex merge = new MergeVertex();
      merge.setMergeAxis(2);
      cases.add(new Case(NWC, "right_and", second).sequence(NWC, Padding.RIGHT).sequence(NWC, second).run(merge));
      cases.add(new Case(NWC, "right_and", second).sequence(NWC, Padding.RIGHT).sequence(NWC, second)
          .arg("op", "Add").run(new ElementWiseVertex(ElementWiseVertex.Op.Add)));
    }
    for (ElementWiseVertex.Op op : ElementWiseVertex.Op.values()) {
      cases.add(new Case(op, NCW, Padding.NONE).sequence(NCW, Padding.NONE).sequence(NCW, Padding.NONE)
          .arg("op", op).run(new ElementWiseVertex(op)));
      for (Padding padding : Padding.USUAL) {
        cases.add(new Case(op, NWC, padding).sequence(NWC, padding).sequence(NWC, padding)
            .arg("op", op).run(new ElementWiseVertex(op)));
      }
    }
  }

  private static void rearrangements(List<Case> cases) {
    for (Padding padding : Padding.USUAL) {
      cases.add(subset(new Case(NCW, padding).sequence(NCW, padding)));
      cases.add(new Case(NCW, padding).sequence(NCW, padding)
          .run(new PreprocessorVertex(new RnnToFeedForwardPreProcessor(NCW))));
    }
    cases.add(subset(new Case("rows").input(null, ROWS)));
    cases.add(subset(new Case("NCHW").input(null, IMAGES)));
    cases.add(subset(new Case(NWC, Padding.NONE).sequence(NWC, Padding.NONE)));
    cases.add(new Case("NCHW").input(null, 2, 3, 4, 5).run(new PoolHelperVertex()));
    cases.add(new Case("NCHW", "square").input(null, 2, 3, 4, 4).run(new PoolHelperVertex()));
    for (char order : new char[] {'c', 'f'}) {
      int[] shape = {BATCH, 2, 10};
      cases.add(new Case(order).arg("newShape", shape).arg("reshapeOrder", order).sequence(NCW, Padding.NONE)
          .run(new ReshapeVertex(order, shape, null)));
    }
  }

  private static Case subset(Case c) {
    return c.arg("from", 1).arg("to", 2).run(new SubsetVertex(1, 2));
  }

  private static void stacks(List<Case> cases) {
    for (RNNFormat format : RNNFormat.values()) {
      for (Padding padding : Padding.USUAL) {
        INDArray other = padding == Padding.NONE ? null : Padding.EMPTY_ROW.mask();
        cases.add(new Case(format, padding).sequence(format, padding)
            .input(other, Case.shape(format, BATCH, FEATURES, TIME)).run(new StackVertex()));
        cases.add(unstack(new Case(format, padding).arg("format", format).input(
            other == null ? null : Nd4j.vstack(other, padding.mask()),
            Case.shape(format, 2 * BATCH, FEATURES, TIME))));
      }
      INDArray shorter = Nd4j.createFromArray(new float[][] {{1, 0}, {1, 1}, {0, 1}});
      cases.add(new Case(format, "uneven").arg("format", format)
          .input(shorter, Case.shape(format, BATCH, FEATURES, 2)).sequence(format, Padding.GAPS)
          .run(new StackVertex()));
    }
    cases.add(new Case(NCW, "uneven", Padding.NONE).sequence(NCW, Padding.NONE).input(null, BATCH, FEATURES, 2)
        .run(new StackVertex()));
    cases.add(new Case(NCW, "one_mask").sequence(NCW, Padding.RIGHT).sequence(NCW, Padding.NONE)
        .run(new StackVertex()));
    cases.add(new Case("rows").input(null, ROWS).input(null, ROWS).input(null, ROWS).run(new StackVertex()));
    cases.add(new Case("NCHW").input(null, IMAGES).input(null, IMAGES).run(new StackVertex()));
    cases.add(unstack(new Case("rows").input(null, 2 * BATCH, FEATURES)));
    cases.add(unstack(new Case("NCHW").input(null, 2 * BATCH, FEATURES, 2, 5)));
    cases.add(unstack(new Case("remainder").input(null, 2 * BATCH + 1, FEATURES)));
    // The network's input is already stacked, so its batch size is not that of one part.
    cases.add(unstack(new Case(NCW, "stacked_input").arg("format", NCW).batch(2 * BATCH)
        .input(Nd4j.vstack(Padding.LEFT.mask(), Padding.GAPS.mask()), 2 * BATCH, FEATURES, TIME)));
  }

  private static Case unstack(Case c) {
    return c.arg("from", 1).arg("stackSize", 2).run(new UnstackVertex(1, 2));
  }

  private static void arithmetic(List<Case> cases) {
    for (RNNFormat format : RNNFormat.values()) {
      for (Padding padding : Padding.USUAL) {
        cases.add(new Case(format, padding).sequence(format, padding).arg("scaleFactor", -1.5)
            .run(new ScaleVertex(-1.5)));
        cases.add(new Case(format, padding).sequence(format, padding).arg("shiftFactor", 0.3)
            .run(new ShiftVertex(0.3)));
        // Zeros under the mask: these two vertices would count anything else.
        cases.add(normalize(zeroPadded(new Case(format, padding), format, padding), null, 1e-8));
        cases.add(distance(zeroPadded(zeroPadded(new Case(format, padding), format, padding), format, padding), 1e-8));
      }
    }
    cases.add(new Case(NWC, Padding.NONE).sequence(NWC, Padding.NONE).arg("scaleFactor", -1.5)
        .run(new FrozenVertex(new ScaleVertex(-1.5))));

    cases.add(normalize(new Case("rows").input(null, ROWS), null, 1e-8));
    cases.add(normalize(new Case("rows", "axis_1").input(null, ROWS), new int[] {1}, 1e-8));
    cases.add(normalize(new Case("NCHW").input(null, IMAGES), null, 1e-8));
    cases.add(normalize(new Case("NCHW", "all_axes").input(null, IMAGES), new int[] {1, 2, 3}, 1e-8));
    cases.add(normalize(new Case(NCW, "axis_1").sequence(NCW, Padding.NONE), new int[] {1}, 1e-8));
    cases.add(normalize(new Case(NCW, "dirty").sequence(NCW, Padding.RIGHT), null, 1e-8));
    cases.add(normalize(new Case("below_eps").input(null, ROWS), null, 4));

    cases.add(distance(new Case("rows").input(null, ROWS).input(null, ROWS), 1e-8));
    cases.add(distance(new Case("NCHW").input(null, IMAGES).input(null, IMAGES), 1e-8));
    cases.add(distance(new Case("below_eps").input(null, ROWS).input(null, ROWS), 4));
    cases.add(distance(new Case(NCW, "dirty").sequence(NCW, Padding.RIGHT).sequence(NCW, Padding.RIGHT), 1e-8));
    cases.add(distance(zeroPadded(zeroPadded(new Case(NCW, "two_masks"), NCW, Padding.RIGHT), NCW, Padding.GAPS), 1e-8));
    Case equal = new Case("equal");
    INDArray point = equal.values(ROWS);
    cases.add(distance(equal.input(null, point).input(null, point), 1e-8));
  }

  private static Case zeroPadded(Case c, RNNFormat format, Padding padding) {
    return c.arg("format", format).input(padding.mask(), c.padded(format, padding, 0));
  }

  private static Case normalize(Case c, int[] dimension, double eps) {
    return c.arg("dimension", dimension).arg("eps", eps).run(new L2NormalizeVertex(dimension, eps));
  }

  private static Case distance(Case c, double eps) {
    return c.arg("eps", eps).run(new L2Vertex(eps));
  }
}
