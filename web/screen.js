// A video's pictures and captions. They follow the player, which has the sound.
import { $, element } from "./dom.js";

const MAX_DRIFT_SECONDS = 0.2;

export class Screen {
  #video;
  #type = "";

  constructor(video, audio) {
    this.#video = video;
    const follow = () => {
      if (video.hidden) return;
      const time = audio.paused ? this.#stillAt(audio.currentTime) : audio.currentTime;
      const drifts = Math.abs(video.currentTime - time) > MAX_DRIFT_SECONDS && !video.seeking;
      if (audio.paused || drifts) video.currentTime = time;
      video.playbackRate = audio.playbackRate;
      if (audio.paused) video.pause();
      else if (!video.ended) video.play().catch(() => {});
    };
    for (const type of ["playing", "pause", "seeked", "timeupdate", "ratechange"]) {
      audio.addEventListener(type, follow);
    }
    video.onloadedmetadata = video.onerror = () => {
      video.hidden = video.error !== null || video.videoWidth === 0;
      // WebM and Ogg have a video's type even if they are only sound.
      $("#no-pictures").hidden = !video.hidden || !/^video\/(?!webm|ogg)/.test(this.#type);
    };
    video.onclick = () => (audio.paused ? audio.play().catch(() => {}) : audio.pause());
  }

  get shown() {
    return this.#video.hasAttribute("src");
  }

  // A file whose pictures the browser cannot show stays hidden.
  show(file) {
    const video = this.#video;
    URL.revokeObjectURL(video.src);
    video.hidden = $("#no-pictures").hidden = true;
    this.#type = file?.type ?? "";
    video.removeAttribute("src");
    this.#removeCaptions();
    if (file) video.src = URL.createObjectURL(file);
    else video.load();
  }

  caption(vtt) {
    this.#removeCaptions();
    const src = URL.createObjectURL(new Blob([vtt], { type: "text/vtt" }));
    this.#video.appendChild(element("track", { kind: "captions", src })).track.mode = "showing";
  }

  // A word is played a little past its end, which may be its caption's end too.
  #stillAt(seconds) {
    const cues = [...($("track", this.#video)?.track.cues ?? [])];
    const cue = cues.findLast(({ startTime }) => startTime <= seconds);
    return seconds - cue?.endTime < MAX_DRIFT_SECONDS ? Math.min(seconds, cue.endTime - 0.01) : seconds;
  }

  #removeCaptions() {
    const old = $("track", this.#video);
    if (!old) return;
    old.track.mode = "disabled";
    URL.revokeObjectURL(old.src);
    old.remove();
  }
}
