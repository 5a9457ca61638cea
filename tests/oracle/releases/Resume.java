import com.google.gson.*;
import java.io.File;
import java.nio.file.*;
import java.util.*;

/**
 * Like Record, but trains each network, saves it with its updater, restores it and trains on.
 * Usage: Resume FOLDER..., each with a case.json that also has `labels` and the numbers of `steps`.
 */
public final class Resume {
    public static void main(String[] folders) throws Exception {
        Record.each(folders, Resume::run);
    }

    private static List<Object> run(JsonObject description, File zip) throws Exception {
        Object model = Record.evaluate(description.get("network"));
        Record.call(model, "init");
        Record.randomize(model, new Random(description.get("seed").getAsLong()));
        JsonArray steps = description.getAsJsonArray("steps");
        fit(model, description, steps.get(0).getAsInt());
        Record.call(Record.type("ModelSerializer"), "writeModel", model, zip, true);
        model = Record.call(Record.type("ModelSerializer"), "restore" + model.getClass().getSimpleName(), zip);
        List<Object> results = Record.outputs(model, description);
        fit(model, description, steps.get(1).getAsInt());
        results.addAll(Record.outputs(model, description));
        return results;
    }

    private static void fit(Object model, JsonObject description, int steps) throws Exception {
        for (int step = 0; step < steps; step++) Record.call(model, "fit", Record.evaluate(description.get("batch")));
    }
}
