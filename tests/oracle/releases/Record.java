import com.google.gson.*;
import com.google.gson.reflect.TypeToken;
import java.io.*;
import java.lang.reflect.*;
import java.nio.file.*;
import java.util.*;
import java.util.stream.*;

/**
 * Builds, saves and runs the networks that record.py describes, on whichever release of DL4J is on
 * the classpath. The releases share no API that javac would accept, so every call is made by reflection.
 * The network is not restored first, because several releases cannot read all that they write.
 * Usage: Record FOLDER..., each with a case.json. It writes model.zip and result.json there.
 */
public final class Record {
    private static final String[] PACKAGES = Stream.concat(
            Stream.of("", "layers.", "layers.recurrent.", "layers.misc.", "layers.util.", "layers.convolutional.",
                    "layers.objdetect.", "layers.variational.", "ocnn.", "graph.", "graph.rnn.", "inputs.",
                    "preprocessor.").map(name -> "org.deeplearning4j.nn.conf." + name),
            Stream.of("org.deeplearning4j.nn.multilayer.", "org.deeplearning4j.nn.graph.", "org.deeplearning4j.util.",
                    "org.deeplearning4j.nn.layers.", "org.nd4j.linalg.factory.", "org.nd4j.linalg.activations.impl.",
                    "org.nd4j.linalg.learning.config.", "org.nd4j.linalg.dataset.",
                    "org.nd4j.linalg.lossfunctions.impl.", "org.nd4j.linalg.dataset.api.preprocessor."))
            .toArray(String[]::new);
    private static final Gson GSON = new GsonBuilder().serializeSpecialFloatingPointValues().create();

    interface Program { List<Object> run(JsonObject description, File zip) throws Exception; }

    public static void main(String[] folders) throws IOException {
        each(folders, Record::run);
    }

    static void each(String[] folders, Program program) throws IOException {
        if (System.getenv("WITHOUT_ONEDNN") != null) disableOneDnn();
        for (String name : folders) {
            Path folder = Path.of(name), result = folder.resolve("result.json");
            Files.writeString(result, "{\"error\": \"The JVM crashed\"}");
            Map<String, Object> fields = new HashMap<>();
            try {
                var description = JsonParser.parseString(Files.readString(folder.resolve("case.json")));
                fields.put("outputs", program.run(description.getAsJsonObject(), folder.resolve("model.zip").toFile()));
            } catch (Throwable error) {
                while (error.getCause() != null) error = error.getCause();
                fields.put("error", error.toString());
            }
            Files.writeString(result, GSON.toJson(fields));
        }
        System.exit(0);
    }

    /** From 1.0.0-beta4, DL4J hands some layers to oneDNN where it can, and some results depend on that. */
    private static void disableOneDnn() {
        try {
            call(type("Nd4j"), "create", 1.0);
            call(call(Class.forName("org.nd4j.nativeblas.Nd4jCpu$Environment"), "getInstance"), "setUseMKLDNN", false);
        } catch (Exception absent) {
            System.err.println(absent);
        }
    }

    private static List<Object> run(JsonObject description, File zip) throws Exception {
        Object model = evaluate(description.get("network"));
        call(model, "init");
        randomize(model, new Random(description.get("seed").getAsLong()));
        call(type("ModelSerializer"), "writeModel", model, zip, false);
        return outputs(model, description);
    }

    static List<Object> outputs(Object model, JsonObject description) throws Exception {
        String kind = model.getClass().getSimpleName();
        List<?> inputs = (List<?>) evaluate(description.get("inputs"));
        List<?> masks = (List<?>) evaluate(description.get("masks"));
        Object[] outputs;
        if (description.has("reconstruct")) {
            Object layer = call(model, "getLayer", 0.0);
            outputs = new Object[] {call(layer, "generateAtMeanGivenZ", call(model, "output", inputs.get(0), false))};
        } else if (kind.equals("MultiLayerNetwork")) {
            outputs = new Object[] {masks == null ? call(model, "output", inputs.get(0), false)
                    : call(model, "output", inputs.get(0), false, masks.get(0), null)};
        } else if (masks != null && Stream.of(model.getClass().getMethods())
                .noneMatch(method -> method.getName().equals("output") && method.getParameterCount() == 3)) {
            call(model, "setLayerMaskArrays", masks, null);
            outputs = (Object[]) call(model, "output", false, inputs);
        } else {
            outputs = (Object[]) (masks == null ? call(model, "output", false, inputs)
                    : call(model, "output", false, inputs, masks));
        }
        List<Object> results = new ArrayList<>();
        for (Object output : outputs) {
            Object shape = call(output, "shape");
            results.add(Map.of("shape", shape, "data", elements(output, shape)));
        }
        return results;
    }

    /** One by one, because `dup` keeps the memory's order for some arrays in some releases. */
    private static float[] elements(Object array, Object shape) throws Exception {
        int[] sizes = IntStream.range(0, Array.getLength(shape)).map(axis -> (int) Array.getLong(shape, axis)).toArray();
        Method get = array.getClass().getMethod("getDouble", int[].class);
        float[] values = new float[IntStream.of(sizes).reduce(1, Math::multiplyExact)];
        for (int flat = 0; flat < values.length; flat++) {
            int[] index = new int[sizes.length];
            for (int axis = sizes.length - 1, rest = flat; axis >= 0; rest /= sizes[axis--]) index[axis] = rest % sizes[axis];
            values[flat] = ((Double) get.invoke(array, index)).floatValue();
        }
        return values;
    }

    static void randomize(Object model, Random random) throws Exception {
        if (call(model, "params") == null) return;
        int count = ((Number) call(call(model, "params"), "length")).intValue();
        if (count == 0) return;
        Object values = array(random.doubles(count, -0.7, 0.7).boxed().toList(), List.of(1.0, (double) count));
        call(call(model, "params"), "assign", call(values, "reshape", call(call(model, "params"), "shape")));
        Object[] layers = (Object[]) call(model, "getLayers");
        for (Object layer : layers) {
            if (!layer.getClass().getSimpleName().equals("BatchNormalization")) continue;
            Object variance = ((Map<?, ?>) call(layer, "paramTable")).get("var");
            if (variance != null) call(call(variance, "muli", variance), "addi", 0.2);
        }
    }

    /** An object is an array, or a class with the arguments of its constructor and a chain of calls. */
    static Object evaluate(JsonElement json) throws Exception {
        if (json.isJsonArray()) {
            List<Object> items = new ArrayList<>();
            for (JsonElement item : json.getAsJsonArray()) items.add(evaluate(item));
            return items;
        }
        if (!json.isJsonObject()) return GSON.fromJson(json, Object.class);
        JsonObject fields = json.getAsJsonObject();
        if (fields.keySet().stream().allMatch(key -> key.matches("\\d+")))  // a schedule
            return GSON.fromJson(json, new TypeToken<Map<Integer, Double>>() {}.getType());
        if (fields.has("data")) return array((List<?>) evaluate(fields.get("data")), evaluate(fields.get("shape")));
        Object value = type(fields.get("class").getAsString());
        if (fields.has("new")) {
            value = invoke(((Class<?>) value).getConstructors(), value, ((List<?>) evaluate(fields.get("new"))).toArray());
        }
        for (Object each : (List<?>) evaluate(fields.get("calls"))) {
            List<?> call = (List<?>) each;
            String name = (String) call.get(0);
            // A name that ends in "?" is a setting that only some releases have and need.
            try {
                Object result = call(value, name.replace("?", ""), call.subList(1, call.size()).toArray());
                if (result != null) value = result;
            } catch (NoSuchMethodException missing) {
                if (!name.endsWith("?")) throw missing;
            }
        }
        return value;
    }

    private static Object array(List<?> data, Object shape) throws Exception {
        Method create = type("Nd4j").getMethod("create", float[].class, int[].class, char.class);
        return create.invoke(null, convert(data, float[].class), convert(shape, int[].class), 'c');
    }

    static Class<?> type(String name) throws ClassNotFoundException {
        for (String prefix : PACKAGES) {
            try {
                return Class.forName(prefix + name);
            } catch (ClassNotFoundException elsewhere) {
                continue;
            }
        }
        throw new ClassNotFoundException(name);
    }

    private static Executable[] methods(Object target, String name) {
        return Stream.of((target instanceof Class<?> type ? type : target.getClass()).getMethods())
                .filter(method -> method.getName().equals(name)).toArray(Executable[]::new);
    }

    static Object call(Object target, String name, Object... arguments) throws Exception {
        if (methods(target, name).length == 0) throw new NoSuchMethodException(name);
        return invoke(methods(target, name), target, arguments);
    }

    /** Calls the first overload, in a fixed order, that the arguments can be converted for. */
    private static Object invoke(Executable[] overloads, Object target, Object[] arguments) throws Exception {
        Arrays.sort(overloads, Comparator.comparing(each -> Arrays.toString(each.getParameterTypes())));
        for (Executable overload : overloads) {
            if (overload.getParameterCount() != arguments.length) continue;
            Object[] converted = new Object[arguments.length];
            try {
                for (int i = 0; i < converted.length; i++) converted[i] = convert(arguments[i], overload.getParameterTypes()[i]);
            } catch (IllegalArgumentException mismatch) {
                continue;
            }
            overload.setAccessible(true);
            return overload instanceof Method method ? method.invoke(target, converted)
                    : ((Constructor<?>) overload).newInstance(converted);
        }
        throw new NoSuchMethodException((overloads.length > 0 ? overloads[0].getName() : target) + Arrays.toString(arguments));
    }

    private static Object convert(Object value, Class<?> type) {
        if (value == null && !type.isPrimitive() || type.isInstance(value)) return value;
        if (type == boolean.class && value instanceof Boolean || type == char.class && value instanceof Character) return value;
        if (type == double.class && "NaN".equals(value)) return Double.NaN;
        if (value instanceof Double number) {
            if (type == double.class) return number;
            if (type == float.class) return number.floatValue();
            if (number % 1 == 0 && (type == int.class || type == Integer.class)) return number.intValue();
            if (number % 1 == 0 && type == long.class) return number.longValue();
        }
        if (type.isEnum() && value instanceof String name) {
            for (Object constant : type.getEnumConstants()) if (((Enum<?>) constant).name().equalsIgnoreCase(name)) return constant;
        }
        if (type.isArray() && value instanceof List<?> items) {
            Object array = Array.newInstance(type.getComponentType(), items.size());
            for (int i = 0; i < items.size(); i++) Array.set(array, i, convert(items.get(i), type.getComponentType()));
            return array;
        }
        throw new IllegalArgumentException();
    }
}
