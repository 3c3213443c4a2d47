// Plays stored frames. A player's screens show the same env step.

class ClipPlayer extends HTMLElement {
  connectedCallback() {
    this.screens = [...this.querySelectorAll(".screen")].map((element) => ({
      element,
      ...JSON.parse(element.nextElementSibling.textContent),
    }));
    [this.button, this.slider, this.counter] = this.querySelector(".transport").children;
    this.button.onclick = () => this.play(!this.playing);
    this.slider.oninput = () => {
      this.play(false);
      this.show(+this.slider.value);
    };
    this.show(0);
    this.play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  disconnectedCallback() {
    this.play(false);
  }

  /** From the start if it stands at the end. It rests there for a moment, and then repeats. */
  play(playing) {
    cancelAnimationFrame(this.request);
    this.playing = playing;
    this.button.textContent = playing ? "Pause" : "Play";
    const [rate, last] = [+this.dataset.rate, +this.slider.max];
    const [first, began] = [this.step < last ? this.step : 0, performance.now()];
    const advance = () => {
      const step = (first + ((performance.now() - began) / 1000) * rate) % (last + 1 + 1.5 * rate);
      this.show(Math.min(last, Math.floor(step)));
      this.request = requestAnimationFrame(advance);
    };
    if (playing) advance();
  }

  show(step) {
    if (step === this.step) return;
    this.slider.value = this.step = step;
    this.counter.textContent = `step ${step}`;
    for (const screen of this.screens) {
      const [, place] = screen.shown.findLast(([at]) => at <= step) ?? screen.shown[0];
      screen.element.parentElement.classList.toggle("ended", step >= screen.shown.at(-1)[0]);
      if (place === screen.place) continue;
      const frame = screen.frames[(screen.place = place)];
      if (screen.element.tagName === "IMG") screen.element.src = `data:image/webp;base64,${frame}`;
      else screen.element.replaceChildren(...frame.map(([textContent, style]) => Object.assign(document.createElement("span"), { textContent, style })));
    }
  }
}

customElements.define("clip-player", ClipPlayer);
