package oracle.layers;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.io.IOException;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.graph.GraphVertex;
import org.nd4j.shade.guava.reflect.ClassPath;

/** Records preprocessors, vertices and wrappers: one file a class, one line a case. */
public final class RecordLayers {
  public static void main(String[] args) throws IOException {
    List<Case> cases = new ArrayList<>();
    Preprocessors.addTo(cases);
    Vertices.addTo(cases);
    Wrappers.addTo(cases);

    Gson gson = new GsonBuilder().serializeNulls().serializeSpecialFloatingPointValues().create();
    Path directory = Files.createDirectories(Path.of("recordings", "layers"));
    Map<String, List<Case>> byClass =
        cases.stream().collect(Collectors.groupingBy(c -> c.javaClass, TreeMap::new, Collectors.toList()));
    for (var entry : byClass.entrySet()) {
      String lines =
          entry.getValue().stream().map(c -> gson.toJson(c.record) + "\n").collect(Collectors.joining());
      Files.writeString(directory.resolve(entry.getKey() + ".jsonl"), lines);
    }
    Files.writeString(directory.resolve("classes.txt"), String.join("\n", releasedClasses()) + "\n");
    Files.writeString(directory.resolve("layer_classes.txt"), String.join("\n", releasedLayers()) + "\n");
    System.out.printf("Recorded %d cases of %d classes%n", cases.size(), byClass.size());
  }

  /** Every preprocessor and vertex in the release, so that a test can tell when one is missing. */
  private static List<String> releasedClasses() throws IOException {
    return concreteClasses(".*\\.(preprocessors?|conf\\.graph(\\.rnn)?)", InputPreProcessor.class, GraphVertex.class);
  }

  /** The same for the layers that a saved network can name. */
  private static List<String> releasedLayers() throws IOException {
    return concreteClasses("org\\.deeplearning4j\\.nn\\.(conf|layers).*", org.deeplearning4j.nn.conf.layers.Layer.class);
  }

  private static List<String> concreteClasses(String packages, Class<?>... parents) throws IOException {
    return ClassPath.from(RecordLayers.class.getClassLoader())
        .getTopLevelClassesRecursive("org.deeplearning4j").stream()
        .filter(c -> c.getPackageName().matches(packages))
        .map(ClassPath.ClassInfo::load)
        .filter(c -> java.util.Arrays.stream(parents).anyMatch(parent -> parent.isAssignableFrom(c)))
        .filter(c -> !Modifier.isAbstract(c.getModifiers()))
        .map(Class::getSimpleName)
        .sorted()
        .toList();
  }
}
