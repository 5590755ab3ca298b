// One picture of the open scan, on which a pixel is clicked or a box is dragged.

import { element } from "./dom.js";
import { change, on, state } from "./state.js";

const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const TAP_PX = 8; // a finger that moves less than this meant one pixel

const within = (index, count) => Math.min(Math.max(Math.floor(index), 0), count - 1);

function boxBetween([row, col], [otherRow, otherCol]) {
  const [top, bottom] = [Math.min(row, otherRow), Math.max(row, otherRow)];
  return { top, bottom, left: Math.min(col, otherCol), right: Math.max(col, otherCol) };
}

export const bitmapOf = async (response) => createImageBitmap(await response.blob());

export class Picture {
  #canvas = element("canvas", {});
  #outline = element("div", { className: "box", hidden: true });
  #frame = element("div", { className: "frame", tabIndex: 0 }, this.#canvas, this.#outline);

  constructor(figure) {
    this.figure = figure;
    figure.append(element("div", { className: "stage" }, this.#frame));
    this.#frame.setAttribute("role", "application");
    this.#frame.setAttribute("aria-label", "The scan. Arrow keys choose a pixel, and with Shift a box.");
    this.#frame.onpointerdown = (event) => this.#drag(event);
    this.#frame.onkeydown = (event) => this.#step(event);
    on(["box"], () => this.#mark(state.box));
  }

  clear() {
    const { rows, cols } = state.scan.plan;
    Object.assign(this.#canvas, { width: cols, height: rows });
    this.figure.style.setProperty("--aspect", cols / rows);
  }

  draw(bitmap) {
    const context = this.#canvas.getContext("2d");
    context.globalCompositeOperation = "copy";
    context.drawImage(bitmap, 0, 0);
    bitmap.close();
  }

  #cellAt({ clientX, clientY }) {
    const { top, left, width, height } = this.#frame.getBoundingClientRect();
    const { rows, cols } = state.scan.plan;
    return [within(((clientY - top) / height) * rows, rows), within(((clientX - left) / width) * cols, cols)];
  }

  #drag(down) {
    const first = this.#cellAt(down);
    const boxTo = (event) => {
      const moved = Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) >= TAP_PX;
      return boxBetween(first, moved ? this.#cellAt(event) : first);
    };
    this.#frame.setPointerCapture(down.pointerId);
    this.#frame.onpointermove = (event) => this.#mark(boxTo(event));
    this.#frame.onpointerup = (event) => change({ box: boxTo(event) });
    this.#frame.onlostpointercapture = () => {
      this.#frame.onpointermove = this.#frame.onpointerup = null;
      this.#mark(state.box);
    };
  }

  #step(event) {
    if (!(event.key in STEPS)) return;
    event.preventDefault();
    const { rows, cols } = state.scan.plan;
    const { top, bottom, left, right } = state.box ?? boxBetween([0, 0], [0, 0]);
    const [down, across] = STEPS[event.key];
    const corner = [within(bottom + down, rows), within(right + across, cols)];
    change({ box: boxBetween(event.shiftKey ? [top, left] : corner, corner) });
  }

  #mark(box) {
    this.#outline.hidden = !box;
    if (!box) return;
    const { rows, cols } = state.scan.plan;
    const insets = [box.top / rows, 1 - (box.right + 1) / cols, 1 - (box.bottom + 1) / rows, box.left / cols];
    this.#outline.style.inset = insets.map((share) => `${100 * share}%`).join(" ");
  }
}
