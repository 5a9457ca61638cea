package oracle.layers;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;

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
    System.out.printf("Recorded %d cases of %d classes%n", cases.size(), byClass.size());
  }
}
