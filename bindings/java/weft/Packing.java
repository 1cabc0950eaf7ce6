package weft;

import static weft.Library.failure;

import java.nio.ByteBuffer;

/** Pack and Unpack. Elements are packed as in a message; objects, as a length and their serial form. */
public final class Packing {
    private Packing() {}

    public static int size(int count, Item type) {
        Layout layout = Item.layoutOf(type);
        if (layout.kind().isObject())
            throw failure("the packed size of objects depends on them; use Pack_size(count, objects)");
        Library.natural(count, "the count");
        int elements = Library.narrow((long) count * layout.size(), "the number of elements");
        return Library.narrow((long) elements * layout.kind().width, "the packed size");
    }

    public static int sizeOfObjects(Slice data) { return Integer.BYTES + Serial.write(data.objects()).length; }

    /** Returns the new position, as unpack does. */
    public static int pack(Slice data, byte[] packed, int position) {
        if (data.kind.isObject()) {
            byte[] bytes = Serial.write(data.objects());
            return window(packed, position, (long) Integer.BYTES + bytes.length).putInt(bytes.length).put(bytes)
                    .position();
        }
        int end = window(packed, position, data.bytes()).limit();
        try (Stage stage = Stage.toSend(data)) {
            Native.copy(packed, position, stage.address, data.bytes(), true);
        }
        return end;
    }

    public static int unpack(byte[] packed, int position, Slice data) {
        if (data.kind.isObject()) {
            int length = window(packed, position, Integer.BYTES).getInt(), start = position + Integer.BYTES;
            int end = window(packed, start, length).limit();
            data.store(Serial.read(packed, start, length));
            return end;
        }
        int end = window(packed, position, data.bytes()).limit();
        try (Stage stage = Stage.toReceive(data)) {
            Native.copy(packed, position, stage.address, data.bytes(), false);
            stage.deliver();
        }
        return end;
    }

    private static ByteBuffer window(byte[] packed, int position, long bytes) {
        int length = Library.given(packed, "the packed buffer").length;
        if (position < 0 || bytes < 0 || position + bytes > length)
            throw failure(bytes + " bytes at position " + position + " reach outside the packed buffer of " + length);
        return ByteBuffer.wrap(packed, position, (int) bytes);
    }
}
