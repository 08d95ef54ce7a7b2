// Lays a graph out in layers. It may take a second or two, so it has a thread of its own.

self.window = self; // Where dagre looks for the built-in objects.
importScripts("../../dagre.js");

onmessage = ({ data: { boxes, arrows } }) => {
  const widestFan = Math.max(
    ...Map.groupBy(arrows, ({ from }) => from)
      .values()
      .map((fan) => fan.length),
  );
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({
    rankdir: "LR",
    nodesep: 14,
    edgesep: 12,
    ranksep: Math.min(240, 56 + 4 * widestFan),
    marginx: 16,
    marginy: 16,
  });
  boxes.forEach((box, index) => graph.setNode(`${index}`, box));
  arrows.forEach((arrow, index) => {
    arrow.labelpos = "c";
    graph.setEdge(`${arrow.from}`, `${arrow.to}`, arrow, `${index}`);
  });
  dagre.layout(graph);
  const { width, height } = graph.graph();
  postMessage({ boxes, arrows, width, height });
};
