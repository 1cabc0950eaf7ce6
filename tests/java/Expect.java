import java.util.Arrays;
import java.util.Objects;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import mpi.MPIException;

/** Checks for the Java tests. A failure ends the rank, and so the job. */
final class Expect {
    private Expect() {}

    static void that(boolean condition) {
        if (!condition) throw new AssertionError();
    }

    static void same(Object actual, Object expected) {
        if (!Objects.deepEquals(actual, expected))
            throw new AssertionError("got, expected: " + Arrays.deepToString(new Object[] {actual, expected}));
    }

    static void refused(String words, Runnable call) {
        try {
            call.run();
        } catch (MPIException exception) {
            if (exception.getMessage().contains(words)) return;
            throw new AssertionError("the message lacks \"" + words + "\"", exception);
        }
        throw new AssertionError("no exception about \"" + words + "\"");
    }

    static int[] ints(int... values) { return values; }
    static int[] table(int length, IntUnaryOperator value) { return IntStream.range(0, length).map(value).toArray(); }
}
