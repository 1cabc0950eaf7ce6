import java.io.FileWriter;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Instant;
import java.util.Random;
import java.util.UUID;
import java.util.stream.Stream;

/** Java's own ways with files, clocks and random numbers, for test_files.py. */
public final class Results {
    private Results() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Path folder = Files.createDirectory(Path.of("out"));
        for (int step = 0; step < 6; step++) {
            try (Writer log = new FileWriter("out/log", true)) {
                log.write("step " + step + "\n");
            }
            Path next = Files.createTempFile(folder, "state", null);
            Files.writeString(next, Files.readString(folder.resolve("log")) + step);
            Files.move(next, folder.resolve("state"), StandardCopyOption.ATOMIC_MOVE);
            Files.copy(folder.resolve("state"), folder.resolve("copy" + step % 2), StandardCopyOption.REPLACE_EXISTING);
            try (RandomAccessFile table = new RandomAccessFile("out/table", "rw");
                    Stream<Path> names = Files.list(folder)) {
                table.seek(table.length());
                table.writeLong(names.count());
                table.getChannel().force(true);
            }
            if (step == 3 && "0".equals(System.getenv("WEFT_JOB_REPLICA"))) {
                new ProcessBuilder("sh", "-c", "kill -9 $PPID").start().waitFor();
            }
        }
        long sum = 0;
        for (int i = 0; i < 500; i++) {
            sum += System.nanoTime();
        }
        System.out.println(sum + " " + System.currentTimeMillis() + " " + Instant.now() + " " + new Random().nextLong()
                + " " + Math.random() + " " + UUID.randomUUID());
    }
}
