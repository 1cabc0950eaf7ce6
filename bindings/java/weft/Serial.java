package weft;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.ObjectStreamClass;

/** Objects as bytes. Those of one message share a stream, so references among them survive. */
final class Serial {
    private Serial() {}

    /** Also finds classes that only the thread's own loader knows, as in a container or a source-file program. */
    private static final class Input extends ObjectInputStream {
        Input(InputStream bytes) throws IOException { super(bytes); }

        @Override
        protected Class<?> resolveClass(ObjectStreamClass description) throws IOException, ClassNotFoundException {
            try {
                return Class.forName(description.getName(), false, Thread.currentThread().getContextClassLoader());
            } catch (ClassNotFoundException elsewhere) {
                return super.resolveClass(description);
            }
        }
    }

    static byte[] write(Object[] objects) {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ObjectOutputStream output = new ObjectOutputStream(bytes)) {
            output.writeObject(objects);
        } catch (IOException cause) {
            throw Library.failure("an object in the buffer cannot be serialised: " + cause, cause);
        }
        return bytes.toByteArray();
    }

    static Object[] read(byte[] bytes, int start, int length) {
        try (Input input = new Input(new ByteArrayInputStream(bytes, start, length))) {
            return (Object[]) input.readObject();
        } catch (IOException | ClassNotFoundException | ClassCastException cause) {
            throw Library.failure("the data cannot be read as objects: " + cause, cause);
        }
    }
}
