import java.util.Map;
import java.util.TreeMap;
import mpi.Comm;
import mpi.MPI;

/** With the package mpi: the ranks share out the arguments, and rank 0 gathers their tallies as objects. */
public class WordCount {
    record Tally(TreeMap<String, Integer> counts) implements java.io.Serializable {}

    public static void main(String[] args) {
        String[] words = MPI.Init(args);
        Comm world = MPI.COMM_WORLD;

        Tally[] mine = {new Tally(new TreeMap<>())}, all = new Tally[world.Size()];
        int[] letters = {0}, total = {0};
        for (int i = world.Rank(); i < words.length; i += world.Size()) {
            mine[0].counts().merge(words[i], 1, Integer::sum);
            letters[0] += words[i].length();
        }
        world.Gather(mine, 0, 1, MPI.OBJECT, all, 0, 1, MPI.OBJECT, 0);
        world.Reduce(letters, 0, total, 0, 1, MPI.INT, MPI.SUM, 0);

        if (world.Rank() == 0) {
            Map<String, Integer> counts = new TreeMap<>();
            for (Tally tally : all) tally.counts().forEach((word, count) -> counts.merge(word, count, Integer::sum));
            System.out.println(total[0] + " letters in " + counts);
        }
        MPI.Finalize();
    }
}
