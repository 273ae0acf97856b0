"use strict";
const { iterations, readings, tracks } = JSON.parse(document.getElementById("frames").textContent);
const [slider, button, counter] = ["slider", "play", "iteration"].map((id) => document.getElementById(id));
const drawings = document.querySelectorAll(".track");
const values = document.querySelectorAll(".readings dd");
const last = iterations.length - 1;
let timer = null;

function show(frame) {
  slider.value = frame;
  const [now, end] = [frame, last].map((at) => iterations[at].toLocaleString("en"));
  counter.textContent = iterations[frame] < 0 ? "For contrast" : `Iteration ${now} of ${end}`;
  slider.setAttribute("aria-valuetext", counter.textContent);
  values.forEach((value, at) => (value.textContent = readings[at][frame]));
  drawings.forEach((drawing, at) => {
    const shapes = tracks[at];
    const dot = drawing.querySelector("circle");
    const points = dot ? shapes.slice(0, frame + 1).join(" ").trim() : shapes[frame];
    drawing.querySelector(".drawn").setAttribute("points", points);
    if (dot) {
      // A run that has overflowed has no place, so its dot is put outside the picture.
      const [x, y] = (shapes[frame] || "-99,-99").split(",");
      dot.setAttribute("cx", x);
      dot.setAttribute("cy", y);
    }
  });
}

function pause() {
  clearTimeout(timer);
  timer = null;
  button.textContent = "Play";
}

// The first steps are the long ones, so a long run starts slowly and gathers speed.
function play(frame) {
  show(frame);
  if (frame === last) return pause();
  button.textContent = "Pause";
  const next = Math.min(frame + 1 + Math.floor(frame / 40), last);
  timer = setTimeout(() => play(next), Math.max(40, 500 / (1 + frame / 4)));
}

drawings.forEach((drawing, at) => {
  const isPoint = drawing.classList.contains("point");
  const whole = isPoint ? tracks[at].join(" ").trim() : tracks[at][last];
  drawing.querySelector(".ahead").setAttribute("points", whole);
});
slider.addEventListener("input", () => {
  pause();
  show(slider.valueAsNumber);
});
button.addEventListener("click", () => {
  if (timer) pause();
  else play(slider.valueAsNumber === last ? 0 : slider.valueAsNumber + 1);
});
slider.disabled = button.disabled = last === 0;
show(0);
