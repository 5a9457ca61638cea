package oracle.networks;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;

/**
 * Records the fixed set of networks. Usage: RecordNetworks [DIRECTORY [NAME_REGEX]]
 *
 * <p>NAME.zip is DL4J's own file. NAME.json holds nested lists in DL4J's layout: the raw `inputs`,
 * their `masks` and the `outputs`; for some networks also `labels`, `label_masks`, the `score` with
 * its L1/L2 `penalty`, `trained_outputs` after three steps of fit(), and `reverted_outputs` from the
 * normalizer. A name that starts with "quirk_" records a fault of DL4J's, which its `note` describes.
 */
public final class RecordNetworks {
    public static void main(String[] args) throws IOException {
        Path directory = Path.of(args.length > 0 ? args[0] : "recordings/networks");
        Map<String, Network> cases = new TreeMap<>();
        DenseCases.addTo(cases);
        SequenceCases.addTo(cases);
        ImageCases.addTo(cases);
        GraphCases.addTo(cases);
        PreprocessorCases.addTo(cases);
        TrainingCases.addTo(cases);
        if (args.length > 1) cases.keySet().removeIf(name -> !name.matches(args[1]));

        int failed = 0;
        for (var entry : cases.entrySet()) {
            try {
                Recorder.record(entry.getKey(), entry.getValue(), directory);
            } catch (RuntimeException error) {
                failed++;
                System.err.println(entry.getKey() + ": " + error + " at " + error.getStackTrace()[0]);
            }
        }
        System.out.printf("Recorded %d of %d networks in %s%n", cases.size() - failed, cases.size(), directory);
        System.exit(failed == 0 ? 0 : 1);
    }
}
