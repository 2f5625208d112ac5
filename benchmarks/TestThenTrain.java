import com.yahoo.labs.samoa.instances.Instance;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.StringJoiner;
import moa.classifiers.Classifier;
import moa.core.Utils;
import moa.options.ClassOption;
import moa.streams.ArffFileStream;

/**
 * Runs a MOA learner with late labels. Takes an ARFF file, a file with a byte for each row (1 if its
 * label is learned), the delay and the learner. Prints the predictions, then the CPU seconds.
 */
public class TestThenTrain {
    public static void main(String[] args) throws Exception {
        var file = new ArffFileStream(args[0], -1);
        file.prepareForUse();
        var rows = new ArrayList<Instance>();
        while (file.hasMoreInstances()) {
            rows.add(file.nextInstance().getData());
        }
        byte[] learned = Files.readAllBytes(Path.of(args[1]));
        int delay = Integer.parseInt(args[2]);
        var learner = (Classifier) ClassOption.cliStringToObject(args[3], Classifier.class, null);
        learner.prepareForUse();
        learner.setModelContext(file.getHeader());

        var predictions = new StringJoiner(" ");
        long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        for (int row = 0; row < rows.size(); row++) {
            predictions.add(String.valueOf(Utils.maxIndex(learner.getVotesForInstance(rows.get(row)))));
            if (row >= delay && learned[row - delay] == 1) {
                learner.trainOnInstance(rows.get(row - delay));
            }
        }
        long spent = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start;
        System.out.println(predictions + "\n" + spent / 1e9);
    }
}
