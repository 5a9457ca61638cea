package oracle.layers;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.deeplearning4j.nn.api.MaskState;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.WorkspaceMode;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration.GraphBuilder;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** One run of one DL4J object: its mask rule, its forward pass and its backward pass. */
final class Case {
  static final int FEATURES = 4;
  private static final LayerWorkspaceMgr HEAP = LayerWorkspaceMgr.noWorkspaces();
  private static final String SUBJECT = "subject";

  final Map<String, Object> record = new LinkedHashMap<>();
  String javaClass;

  private final Map<String, Object> args = new LinkedHashMap<>();
  private final Map<String, String> errors = new LinkedHashMap<>();
  private final List<INDArray> inputs = new ArrayList<>();
  private final List<INDArray> masks = new ArrayList<>();
  private final Random random;
  private INDArray lossMask;
  private int references;
  private int batch = Padding.BATCH;

  /** The name is the parts joined by hyphens. It also seeds the values, so cases are independent. */
  Case(Object... nameParts) {
    String name = String.join("-", Arrays.stream(nameParts).map(String::valueOf).toList());
    random = new Random(name.hashCode());
    record.put("name", name);
    record.put("args", args);
  }

  /** Notes an argument from which the Python tests build the counterpart. */
  Case arg(String name, Object value) {
    args.put(name, value);
    return this;
  }

  /** The batch size of the network's input, which DL4J hands to every preprocessor. */
  Case batch(int size) {
    batch = size;
    return this;
  }

  /** Sends back no gradient at the padded steps of the output, as a masked loss would. */
  Case maskedLoss(RNNFormat format, Padding padding) {
    lossMask = padding == Padding.NONE ? null : padding.mask(format);
    return this;
  }

  Case input(INDArray mask, long... shape) {
    return input(mask, values(shape));
  }

  Case input(INDArray mask, INDArray values) {
    inputs.add(values);
    masks.add(mask);
    return this;
  }

  Case sequence(RNNFormat format, Padding padding) {
    return arg("format", format).input(padding.mask(), shape(format, Padding.BATCH, FEATURES, Padding.TIME));
  }

  /** Adds the network input "in1", which the vertex names but is not wired to. */
  Case reference(Padding padding) {
    references++;
    return input(padding.mask(), Padding.BATCH, 2, Padding.TIME);
  }

  static long[] shape(RNNFormat format, int batch, int features, int time) {
    return format == RNNFormat.NCW ? new long[] {batch, features, time} : new long[] {batch, time, features};
  }

  INDArray values(long... shape) {
    return values(random, shape);
  }

  /** Values in (-1, 1), all different and none zero, so that a misplaced one shows. */
  private static INDArray values(Random random, long... shape) {
    List<Integer> pool = new ArrayList<>(IntStream.range(-999, 1000).filter(i -> i != 0).boxed().toList());
    Collections.shuffle(pool, random);
    float[] data = new float[(int) Arrays.stream(shape).reduce(1, Math::multiplyExact)];
    for (int i = 0; i < data.length; i++) {
      data[i] = pool.get(i) / 1000f;
    }
    return Nd4j.create(data, shape, 'c');
  }

  /** A sequence that holds `value` at its padded steps. */
  INDArray padded(RNNFormat format, Padding padding, float value) {
    INDArray sequence = values(shape(format, Padding.BATCH, FEATURES, Padding.TIME));
    if (padding == Padding.NONE) {
      return sequence;
    }
    INDArray real = padding.mask(format);
    return sequence.mul(real).add(real.rsub(1).mul(value));
  }

  Case run(InputPreProcessor preprocessor) {
    start(preprocessor);
    maskStep(() -> preprocessor.feedForwardMaskArray(copy(masks.get(0)), MaskState.Active, batch));
    INDArray gradient = forwardStep(() -> preprocessor.preProcess(inputs.get(0).dup(), batch, HEAP));
    if (gradient != null) {
      backwardStep(() -> new INDArray[] {preprocessor.backprop(gradient, batch, HEAP)});
    }
    return this;
  }

  Case run(GraphVertex vertex) {
    start(vertex);
    return runInGraph(builder().addVertex(SUBJECT, vertex, names(inputs.size() - references)));
  }

  Case run(Layer layer) {
    start(layer);
    return runInGraph(builder().addLayer(SUBJECT, layer, names(1)));
  }

  private GraphBuilder builder() {
    return new NeuralNetConfiguration.Builder()
        .trainingWorkspaceMode(WorkspaceMode.NONE)
        .inferenceWorkspaceMode(WorkspaceMode.NONE)
        .graphBuilder()
        .allowDisconnected(true)
        .addInputs(names(inputs.size()))
        .setOutputs(SUBJECT);
  }

  /** Drives the vertex as its graph would, which keeps the mask and the gradients in view. */
  private Case runInGraph(GraphBuilder builder) {
    ComputationGraph graph = new ComputationGraph(builder.build());
    graph.init();
    graph.initGradientsView();
    var vertex = graph.getVertex(SUBJECT);
    if (vertex.hasLayer() && vertex.getLayer().numParams() > 0) {
      Map<String, Object> weights = new TreeMap<>();
      new TreeMap<>(vertex.getLayer().paramTable())
          .forEach((name, weight) -> {
            // The same in every case, so that the Python tests compile each layer once.
            weight.assign(values(new Random(name.hashCode()), weight.shape()));
            weights.put(name, json(weight));
          });
      record.put("weights", weights);
    }

    int wired = inputs.size() - references;
    graph.setInputs(copies(inputs, inputs.size()));
    maskStep(() -> {
      if (references > 0) {
        graph.setLayerMaskArrays(copies(masks, masks.size()), null);
      }
      return vertex.feedForwardMaskArrays(copies(masks, wired), MaskState.Active, batch);
    });
    INDArray gradient = forwardStep(() -> {
      for (int i = 0; i < wired; i++) {
        vertex.setInput(i, inputs.get(i).dup(), HEAP);
      }
      return vertex.doForward(true, HEAP);
    });
    if (gradient != null) {
      backwardStep(() -> {
        vertex.setEpsilon(gradient);
        return vertex.doBackward(false, HEAP).getSecond();
      });
    }
    return this;
  }

  private void start(Object subject) {
    javaClass = subject.getClass().getSimpleName();
    record.put("batch", batch);
    record.put("inputs", json(inputs));
    record.put("masks", json(masks));
    record.put("errors", errors);
  }

  private void maskStep(Supplier<Pair<INDArray, MaskState>> step) {
    var result = attempt("mask", step);
    record.put("output_mask", result == null ? null : json(result.getFirst()));
  }

  /** Returns the gradient to send back, or null if DL4J threw. */
  private INDArray forwardStep(Supplier<INDArray> step) {
    INDArray output = attempt("forward", step);
    INDArray gradient = output == null ? null : values(output.shape());
    if (gradient != null && lossMask != null) {
      gradient = gradient.mul(lossMask);
    }
    record.put("output", json(output));
    record.put("output_gradient", json(gradient));
    return gradient;
  }

  private void backwardStep(Supplier<INDArray[]> step) {
    INDArray[] gradients = attempt("backward", step);
    record.put("input_gradients", gradients == null ? null : json(Arrays.asList(gradients)));
  }

  /** That DL4J throws is a result too. */
  private <T> T attempt(String stage, Supplier<T> step) {
    try {
      return step.get();
    } catch (RuntimeException error) {
      String message = String.valueOf(error.getMessage()).lines().findFirst().orElse("");
      errors.put(stage, error.getClass().getSimpleName() + ": " + message);
      return null;
    }
  }

  private static String[] names(int count) {
    return IntStream.range(0, count).mapToObj(i -> "in" + i).toArray(String[]::new);
  }

  private static INDArray copy(INDArray array) {
    return array == null ? null : array.dup();
  }

  private static INDArray[] copies(List<INDArray> arrays, int count) {
    return arrays.stream().limit(count).map(Case::copy).toArray(INDArray[]::new);
  }

  private static List<Json> json(List<INDArray> arrays) {
    return arrays.stream().map(Case::json).toList();
  }

  private static Json json(INDArray array) {
    if (array == null) {
      return null;
    }
    return new Json(array.shape(), array.castTo(DataType.FLOAT).dup('c').data().asFloat());
  }

  /** An array in C order. */
  private record Json(long[] shape, float[] data) {}
}
