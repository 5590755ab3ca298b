// A region to scan, {centre_deg, width_deg, height_deg, isTrimmed}: from a box on a picture to a grid.

const FINEST_PITCH_DEG = 0.02; // the finest that can be swept
const COARSEST_PITCH_DEG = 10;
const MAX_SIDE = 512;
const CORNERS_TRIED = 360;

function span(middle, size, limit) {
  const [low, high] = [Math.max(middle - size / 2, -limit), Math.min(middle + size / 2, limit)];
  return { middle: (low + high) / 2, size: Math.max(high - low, 0) };
}

export function regionOfBox({ top, bottom, left, right }, { plan, centre_deg }) {
  const { rows, cols, pitch_deg } = plan;
  const [u, v] = centre_deg ?? [0, 0];
  return {
    centre_deg: [
      u + ((left + right - (cols - 1)) / 2) * pitch_deg,
      v - ((top + bottom - (rows - 1)) / 2) * pitch_deg,
    ],
    width_deg: (right - left + 1) * pitch_deg,
    height_deg: (bottom - top + 1) * pitch_deg,
  };
}

// The largest part of the region that the prisms reach, or null. They reach a disc, and every rectangle
// in a disc lies within a centred one whose corners are on the rim, so only those need trying.
export function withinReach(region, reach_deg) {
  const { centre_deg: [u, v], width_deg, height_deg } = region;
  if (Math.hypot(Math.abs(u) + width_deg / 2, Math.abs(v) + height_deg / 2) <= reach_deg) return region;
  let best = null;
  for (let step = 1; step < CORNERS_TRIED; step++) {
    const angle = (Math.PI / 2) * (step / CORNERS_TRIED);
    const across = span(u, width_deg, reach_deg * Math.cos(angle));
    const up = span(v, height_deg, reach_deg * Math.sin(angle));
    if (across.size * up.size > (best ? best.width_deg * best.height_deg : 0))
      best = { centre_deg: [across.middle, up.middle], width_deg: across.size, height_deg: up.size };
  }
  return best && { ...best, isTrimmed: true };
}

// About `pixels` pixels, spread over the region. Every pixel's middle lies inside it.
export function gridOver({ centre_deg, width_deg, height_deg }, pixels) {
  const even = Math.sqrt((width_deg * height_deg) / pixels);
  const pitch = Math.max(even, FINEST_PITCH_DEG, Math.max(width_deg, height_deg) / MAX_SIDE);
  const pitch_deg = Math.min(Number(pitch.toPrecision(3)), COARSEST_PITCH_DEG);
  const cells = (deg) => Math.min(Math.max(Math.round(deg / pitch_deg), 1), MAX_SIDE);
  return { rows: cells(height_deg), cols: cells(width_deg), pitch_deg, centre_deg };
}
