package weft;

/** The kinds of send. messages.c has the same order. */
public enum Mode { STANDARD, SYNCHRONOUS, BUFFERED, READY }
