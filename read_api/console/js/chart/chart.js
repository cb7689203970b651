// A chart over time that follows the pointer and the keyboard.

import { fill, h, svg } from "../dom.js";
import { draw } from "./draw.js";

const DRAG_PIXELS_MIN = 8; // Less is a click.

/** `describe(point)` fills the tooltip. With `onZoom(from, to)` and `onPick(point)`, dragging and clicking work. */
export function chart({ label, describe, onZoom, onPick }) {
  const [plot, overlay] = [svg("g"), svg("g")];
  const canvas = svg("svg", { "aria-hidden": "true" }, plot, overlay);
  const tooltip = h(".tooltip", { hidden: true, role: "status" });
  const node = h(
    ".chart",
    { tabindex: 0, role: "group", "aria-label": label, class: onZoom && "zoomable" },
    canvas,
    tooltip,
  );
  let data, scales, current, dragStart, picked;

  function render() {
    if (!data || !node.clientWidth) return;
    scales = draw(data, node.clientWidth, node.clientHeight);
    fill(plot, scales.shapes);
    if (dragStart == null) point(data.points.find(({ time }) => time === current?.time));
  }

  function point(chosen) {
    current = chosen;
    tooltip.hidden = !chosen;
    if (!chosen) return fill(overlay);
    const [x, y] = [scales.x(chosen.time), scales.y(chosen.value)];
    const line = svg("line", { x1: x, x2: x, y1: scales.top, y2: scales.bottom });
    fill(overlay, svg("g.cursor", line, svg("circle", { cx: x, cy: y, r: 4 })));
    const onLeft = x < node.clientWidth / 2;
    fill(tooltip, describe(chosen));
    tooltip.style.left = onLeft ? `${x + 12}px` : "";
    tooltip.style.right = onLeft ? "" : `${node.clientWidth - x + 12}px`;
  }

  const pixel = (event) => event.clientX - node.getBoundingClientRect().left;
  const isDrag = (event) => dragStart != null && Math.abs(pixel(event) - dragStart) >= DRAG_PIXELS_MIN;

  function nearest(event) {
    const [x, y] = [pixel(event), event.clientY - node.getBoundingClientRect().top];
    // Height only decides between points at one time.
    const distance = (each) => Math.abs(scales.x(each.time) - x) + Math.abs(scales.y(each.value) - y) / 100;
    return data.points.reduce(
      (best, each) => (distance(each) < distance(best) ? each : best),
      data.points[0],
    );
  }

  node.onpointerdown = (event) => {
    if (!scales || !onZoom || event.button) return;
    [dragStart, picked] = [pixel(event), undefined];
    node.setPointerCapture(event.pointerId);
  };
  node.onpointermove = (event) => {
    if (!scales) return;
    if (!isDrag(event)) return point(nearest(event));
    point(undefined);
    const [x, width] = [Math.min(dragStart, pixel(event)), Math.abs(pixel(event) - dragStart)];
    fill(overlay, svg("rect.brush", { x, width, y: scales.top, height: scales.bottom - scales.top }));
  };
  node.onpointerup = (event) => {
    if (dragStart == null) return;
    if (isDrag(event)) onZoom(...[dragStart, pixel(event)].sort((a, b) => a - b).map(scales.timeAt));
    else picked = nearest(event);
    dragStart = null;
    point(undefined);
  };
  // Not sooner: the click that follows a tap would land on the dialog's backdrop, and close it.
  node.onclick = () => picked && onPick(picked);
  node.onpointercancel =
    node.onpointerleave =
    node.onblur =
      () => {
        dragStart = null;
        point(undefined);
      };
  node.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && scales)
      point(current ? (data.points[data.points.indexOf(current) + step] ?? current) : data.points.at(-1));
    else if (event.key === "Enter" && current) onPick?.(current);
    else return;
    event.preventDefault();
  };
  new ResizeObserver(render).observe(node);

  return {
    node,
    show(next) {
      data = next;
      node.dataset.points = data.points.length;
      render();
    },
  };
}
