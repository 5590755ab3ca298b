// Spectra as SVG: a line each, with one sigma shaded. A value that was left out is a gap.

const MARGIN = { top: 6, right: 24, bottom: 22, left: 58 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function ticks(low, high, atMost) {
  const least = (high - low) / Math.max(atMost, 2);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}

// The last curve is the smoothest, so the noise at the detector's dim ends does not set the scale.
function heightOf(curves) {
  const tops = curves
    .filter(({ name }, index) => name !== "measured" || index === curves.length - 1)
    .map(({ values }) => {
      const known = Float64Array.from(values.filter((value) => value !== null)).sort();
      return known[Math.floor(0.95 * known.length)] ?? 0;
    });
  return 1.25 * Math.max(...tops, 0.04);
}

// The stretches of indices without a gap.
function stretches(values) {
  const found = [];
  values.forEach((value, index) => {
    if (value === null) return;
    if (index === 0 || values[index - 1] === null) found.push([]);
    found.at(-1).push(index);
  });
  return found;
}

function trace({ name, wavelengths_nm, values, noise }, x, y) {
  const points = (indices, sigmas) =>
    indices.map(
      (at) => `${x(wavelengths_nm[at]).toFixed(1)},${y(values[at] + sigmas * (noise?.[at] ?? 0)).toFixed(1)}`,
    );
  const parts = stretches(values);
  const spread = parts.map((part) => `M${points(part, 1)} ${points(part, -1).reverse()}Z`);
  const line = parts.map((part) => `M${points(part, 0)}`);
  const paths = [
    shape("path", { class: "spread", d: spread.join("") }),
    shape("path", { class: "curve", d: line.join("") }),
  ];
  return shape("g", { class: name }, ...paths);
}

export function drawChart(svg, curves) {
  const width = svg.clientWidth - MARGIN.left - MARGIN.right;
  const height = svg.clientHeight - MARGIN.top - MARGIN.bottom;
  if (!curves.length || width <= 0) return svg.replaceChildren();
  const { wavelengths_nm } = curves[0];
  const [first, last, top] = [
    10 * Math.floor((wavelengths_nm[0] - 0.1) / 10),
    10 * Math.ceil(wavelengths_nm.at(-1) / 10),
    heightOf(curves),
  ];
  const x = (nm) => ((nm - first) / (last - first)) * width;
  const y = (value) => (1 - value / top) * height;
  const nms = ticks(first, last, width / 50);
  const across = nms.flatMap((nm, index) => [
    shape("line", { x1: x(nm), x2: x(nm), y2: height }),
    shape("text", { x: x(nm), y: height + 16, "text-anchor": "middle" }, index ? nm : `${nm} nm`),
  ]);
  const up = ticks(0, top, height / 22).flatMap((value) => [
    shape("line", { y1: y(value), y2: y(value), x2: width }),
    shape("text", { x: -6, y: y(value) + 4, "text-anchor": "end" }, value),
  ]);
  const name = shape(
    "text",
    { transform: `translate(-45 ${height / 2}) rotate(-90)`, "text-anchor": "middle" },
    "Reflectance",
  );
  const plot = shape("svg", { width, height }, ...curves.map((curve) => trace(curve, x, y)));
  svg.replaceChildren(
    shape("g", { transform: `translate(${MARGIN.left} ${MARGIN.top})` }, ...across, ...up, name, plot),
  );
}
