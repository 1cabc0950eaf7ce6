package weft;

/** What the elements of an array are. */
public enum Kind {
    BYTE(byte[].class, 1, "INT8_T", ""),
    CHAR(char[].class, 2, "UINT16_T", ""),
    SHORT(short[].class, 2, "INT16_T", ""),
    BOOLEAN(boolean[].class, 1, "C_BOOL", ""),
    INT(int[].class, 4, "INT32_T", "2INT"),
    LONG(long[].class, 8, "INT64_T", ""),
    FLOAT(float[].class, 4, "FLOAT", "2REAL"),
    DOUBLE(double[].class, 8, "DOUBLE", "2DOUBLE_PRECISION"),
    PACKED(byte[].class, 1, "PACKED", ""),
    // In C, a layout of objects describes an int[] of their indices.
    OBJECT(Object[].class, 4, "INT32_T", ""),
    STRING(String[].class, 4, "INT32_T", "");

    final Class<?> arrayClass;
    /** In bytes. */
    final int width;
    final Handle type;
    /** C's type for MINLOC and MAXLOC on two of these, or 0. */
    final long pairType;

    Kind(Class<?> arrayClass, int width, String type, String pairType) {
        this.arrayClass = arrayClass;
        this.width = width;
        this.type = Handle.predefined(type);
        this.pairType = Native.predefined(pairType);
    }

    boolean isObject() { return this == OBJECT || this == STRING; }
}
