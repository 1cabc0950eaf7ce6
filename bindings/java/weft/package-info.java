/**
 * What the packages mpi and p2pmpi.mpi share. Programs must not use it.
 *
 * <p>The collector may move an array at any time, and pinning one stops the collector. So a {@link weft.Slice} of an
 * array is copied to or from a {@link weft.Stage} in native memory, and the C library sees only that. A datatype has
 * one {@link weft.Kind} of element, and its {@link weft.Layout} matters only to the copy: every message is a plain
 * run of elements.
 *
 * <p>Both packages spell out each call that they offer, as one statement that leads here. They cannot inherit those: a
 * class file names a method with the types of its parameters, and each package has its own Datatype, Op and Status.
 */
package weft;
