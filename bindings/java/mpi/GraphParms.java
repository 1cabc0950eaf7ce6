package mpi;

/** A graph, in the form that Create_graph takes. */
public class GraphParms {
    public int[] index, edges;

    public GraphParms() {}

    GraphParms(int[][] graph) {
        index = graph[0];
        edges = graph[1];
    }
}
