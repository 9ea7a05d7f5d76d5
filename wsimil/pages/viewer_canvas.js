"use strict";

// Draws a slide's pyramid with tile scores and outlines over it, and follows the mouse.
// Places are in level-0 pixels, and `zoom` is screen pixels for each of those.
class SlideCanvas {
  static PICTURE_SIDE = 512;
  static MOST_PICTURES = 400;

  constructor(canvas, onPoint) {
    Object.assign(this, { canvas, x: 0, y: 0, zoom: 1, slide: null, scores: null, pictures: new Map() });
    this.options = { opacity: 1, outlines: true, grey: false };
    new ResizeObserver(() => this.redraw()).observe(canvas);
    canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
    canvas.addEventListener("pointermove", (event) => {
      if (event.buttons) this.move(-event.movementX, -event.movementY);
      onPoint(this.x + event.offsetX / this.zoom, this.y + event.offsetY / this.zoom);
    });
    canvas.addEventListener("dblclick", (event) => this.zoomBy(2, event.offsetX, event.offsetY));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / (event.deltaMode ? 12 : 400)), event.offsetX, event.offsetY);
    });
    canvas.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] }[key];
      const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[key];
      if (step) this.move(...step);
      if (factor) this.zoomBy(factor, canvas.clientWidth / 2, canvas.clientHeight / 2);
      if (key === "0" && this.slide) this.fit();
    });
  }

  show(slide) {
    for (const picture of this.pictures.values()) picture.src = "";
    Object.assign(this, { slide, scores: null, pictures: new Map() });
    if (slide) this.fit();
    this.redraw();
  }

  fit() {
    const [left, top, right, bottom] = this.slide.box;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.zoom = 0.92 * Math.min(width / (right - left), height / (bottom - top));
    this.x = (left + right - width / this.zoom) / 2;
    this.y = (top + bottom - height / this.zoom) / 2;
    this.redraw();
  }

  move(right, down) {
    this.x += right / this.zoom;
    this.y += down / this.zoom;
    this.redraw();
  }

  zoomBy(factor, screenX, screenY) {
    if (!this.slide) return;
    const zoom = Math.min(Math.max(this.zoom * factor, 200 / Math.max(...this.slide.size)), 4);
    this.x += screenX / this.zoom - screenX / zoom;
    this.y += screenY / this.zoom - screenY / zoom;
    this.zoom = zoom;
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { canvas } = this;
      canvas.width = canvas.clientWidth * devicePixelRatio;
      canvas.height = canvas.clientHeight * devicePixelRatio;
      const pen = canvas.getContext("2d");
      pen.fillStyle = "white";
      pen.fillRect(0, 0, canvas.width, canvas.height);
      if (!this.slide) return;
      if (this.slide.has_pixels) this.drawPyramid(pen);
      if (this.scores) this.drawScores(pen);
      if (this.options.outlines) this.drawOutlines(pen);
      if (this.slide.mpp) this.drawScaleBar(pen);
    });
  }

  onScreen(x, y) {
    const scale = this.zoom * devicePixelRatio;
    return [Math.round((x - this.x) * scale), Math.round((y - this.y) * scale)];
  }

  // As x, y, width and height in whole pixels, so that neighbours leave no seam; null if it is out of sight.
  square(x, y, side) {
    const [left, top] = this.onScreen(x, y);
    const [right, bottom] = this.onScreen(x + side, y + side);
    if (right < 0 || bottom < 0 || left > this.canvas.width || top > this.canvas.height) return null;
    return [left, top, Math.max(right - left, 1), Math.max(bottom - top, 1)];
  }

  // Coarser pictures that have already come stand in for the wanted ones that have not.
  drawPyramid(pen) {
    const coarsest = this.slide.coarsest;
    const wanted = Math.min(Math.max(Math.floor(-Math.log2(this.zoom * devicePixelRatio)), 0), coarsest);
    const inSight = new Set();
    for (let level = coarsest; level >= wanted; level--) {
      const side = SlideCanvas.PICTURE_SIDE * 2 ** level;
      const span = (start, screen, length) => [
        Math.max(Math.floor(start / side), 0),
        Math.min(start + screen / this.zoom, length) / side,
      ];
      const [firstColumn, columns] = span(this.x, this.canvas.clientWidth, this.slide.size[0]);
      const [firstRow, rows] = span(this.y, this.canvas.clientHeight, this.slide.size[1]);
      for (let row = firstRow; row < rows; row++) {
        for (let column = firstColumn; column < columns; column++) {
          const url = `picture?${new URLSearchParams({ slide: this.slide.id, level, column, row })}`;
          const picture = this.pictures.get(url) ?? (level === wanted ? this.load(url) : null);
          const place = this.square(column * side, row * side, side);
          if (picture?.complete && picture.naturalWidth && place) pen.drawImage(picture, ...place);
          inSight.add(url);
        }
      }
    }
    for (const [url, picture] of this.pictures) {
      if (!inSight.has(url) && (!picture.complete || this.pictures.size > SlideCanvas.MOST_PICTURES)) {
        picture.src = "";
        this.pictures.delete(url);
      }
    }
    this.canvas.dataset.level = wanted;
    this.canvas.ariaBusy = [...this.pictures.values()].some((picture) => !picture.complete);
    if (this.options.grey) {
      pen.globalCompositeOperation = "saturation";
      pen.fillRect(0, 0, this.canvas.width, this.canvas.height);
      pen.globalCompositeOperation = "source-over";
    }
  }

  load(url) {
    const picture = new Image();
    picture.onload = () => this.redraw();
    picture.src = url;
    this.pictures.set(url, picture);
    return picture;
  }

  drawScores(pen) {
    const { xs, ys, side, shades, palette } = this.scores;
    pen.globalAlpha = this.options.opacity;
    shades.forEach((shade, tile) => {
      const place = this.square(xs[tile], ys[tile], side);
      for (const colour of place ? [...(this.slide.has_pixels ? [] : ["#e4e4e4"]), palette[shade]] : []) {
        pen.fillStyle = colour;
        pen.fillRect(...place);
      }
    });
    pen.globalAlpha = 1;
  }

  drawOutlines(pen) {
    pen.beginPath();
    for (const ring of this.slide.outlines) {
      ring.forEach(([x, y], index) => pen[index ? "lineTo" : "moveTo"](...this.onScreen(x, y)));
    }
    for (const [colour, width] of [["white", 4], ["black", 2]]) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: width * devicePixelRatio, lineJoin: "round" });
      pen.stroke();
    }
  }

  drawScaleBar(pen) {
    const micrometres = 10 ** Math.floor(Math.log10((300 * this.slide.mpp) / this.zoom));
    const [length, y] = [(micrometres / this.slide.mpp) * this.zoom, this.canvas.clientHeight - 20];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.fillStyle = "#ffffffd0";
    pen.fillRect(10, y - 22, Math.max(length, 50) + 16, 34);
    Object.assign(pen, { fillStyle: "black", font: "13px system-ui, sans-serif" });
    pen.fillRect(18, y, length, 4);
    pen.fillText(micrometres < 1000 ? `${micrometres} µm` : `${micrometres / 1000} mm`, 18, y - 6);
  }
}
