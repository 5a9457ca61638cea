package oracle.layers;

import java.util.List;
import java.util.Locale;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** The masks under which sequences are recorded. */
enum Padding {
  NONE,
  RIGHT("11100", "11111", "10000"),
  LEFT("00111", "11111", "00001"),
  GAPS("10110", "01001", "10011"),
  // ReverseTimeSeriesVertex reads one step past a row that is empty or padded at both ends. No such
  // row comes last, so that the read stays inside the buffer and the recording is repeatable.
  BOTH_ENDS("01100", "00100", "11111"),
  EMPTY_ROW("11100", "00000", "00011"),
  /** Every layout in one batch, for sequences of images, whose recordings are large. */
  MIXED("111000", "000011", "101101", "111111", "000000");

  /** The sizes of all masks but MIXED. */
  static final int BATCH = 3, TIME = 5;

  static final List<Padding> ALL = List.of(NONE, RIGHT, LEFT, GAPS, BOTH_ENDS, EMPTY_ROW);
  static final List<Padding> USUAL = List.of(NONE, RIGHT, LEFT, GAPS);

  private final String[] rows;

  Padding(String... rows) {
    this.rows = rows;
  }

  /** (batch, time), or null. */
  INDArray mask() {
    if (rows.length == 0) {
      return null;
    }
    float[][] mask = new float[rows.length][rows[0].length()];
    for (int b = 0; b < mask.length; b++) {
      for (int t = 0; t < mask[b].length; t++) {
        mask[b][t] = rows[b].charAt(t) - '0';
      }
    }
    return Nd4j.createFromArray(mask);
  }

  /** The mask with an axis for the features, so that it broadcasts over a sequence. */
  INDArray mask(RNNFormat format) {
    return Nd4j.expandDims(mask(), format == RNNFormat.NCW ? 1 : 2);
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
