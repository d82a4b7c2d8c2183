// Zoom and pan by wheel, drag, pinch and keys.

const STEP = 1.5;
const TAP_PIXELS = 6;
const MOST_MAGNIFIED = 64;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** A point (x, y) of the image lies at `x * scale + left, y * scale + top` on the stage. */
export class Zoom {
  scale = 1;
  left = 0;
  top = 0;
  #least = 0;
  #pointers = new Map();
  #travel = 0;

  /** `onPoint` gets a place on the stage that is hovered over or tapped, or null. */
  constructor(stage, onChange, onPoint) {
    Object.assign(this, { stage, onChange });
    const placeOf = (event) => {
      const { x, y } = stage.getBoundingClientRect();
      return [event.clientX - x, event.clientY - y];
    };
    stage.onpointerdown = (event) => {
      stage.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, placeOf(event));
      this.#travel = 0;
    };
    stage.onpointermove = (event) => {
      if (this.#pointers.has(event.pointerId)) this.#drag(event.pointerId, placeOf(event));
      else onPoint(placeOf(event));
    };
    stage.onpointerup = (event) => {
      this.#pointers.delete(event.pointerId);
      if (this.#travel < TAP_PIXELS) onPoint(placeOf(event));
    };
    stage.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    stage.onpointerleave = (event) => event.pointerType === "mouse" && onPoint(null);
    stage.onwheel = (event) => {
      event.preventDefault();
      this.by(STEP ** (-Math.max(Math.min(event.deltaY, 100), -100) / 200), placeOf(event));
    };
    stage.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      if (["+", "=", "-"].includes(event.key)) this.step(event.key === "-" ? -1 : 1);
      if (Object.hasOwn(ARROWS, event.key))
        this.#move(...ARROWS[event.key].map((sign) => sign * 40));
    };
  }

  #drag(id, place) {
    const before = this.#pointers.get(id);
    const other = [...this.#pointers].find(([each]) => each !== id)?.[1];
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.#pointers.set(id, place);
    this.#travel += distance(place, before);
    if (other) this.by(distance(place, other) / distance(before, other) || 1, other);
    else this.#move(place[0] - before[0], place[1] - before[1]);
  }

  #move(right, down) {
    this.left += right;
    this.top += down;
    this.onChange();
  }

  by(factor, [x, y]) {
    const scale = Math.min(Math.max(this.scale * factor, this.#least), MOST_MAGNIFIED);
    const shrink = 1 - scale / this.scale;
    this.scale = scale;
    this.#move((x - this.left) * shrink, (y - this.top) * shrink);
  }

  step(direction) {
    this.by(STEP ** direction, [this.stage.clientWidth / 2, this.stage.clientHeight / 2]);
  }

  /** Show this part of the image in the middle, over `share` of the stage. */
  fit({ x, y, width, height }, share) {
    const { clientWidth, clientHeight } = this.stage;
    this.scale = Math.min(
      (share * clientWidth) / width,
      (share * clientHeight) / height,
      MOST_MAGNIFIED / 4,
    );
    this.#least = Math.min(this.#least || Infinity, this.scale / 2);
    this.left = clientWidth / 2 - (x + width / 2) * this.scale;
    this.top = clientHeight / 2 - (y + height / 2) * this.scale;
    this.onChange();
  }

  get viewBox() {
    return [-this.left, -this.top, this.stage.clientWidth, this.stage.clientHeight].map(
      (each) => each / this.scale,
    );
  }

  onStage({ x, y, width, height }) {
    const { scale } = this;
    return {
      x: x * scale + this.left,
      y: y * scale + this.top,
      width: width * scale,
      height: height * scale,
    };
  }
}
