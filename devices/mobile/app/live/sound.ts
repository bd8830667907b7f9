/** Play beeps and speak results, for an athlete who cannot look at the screen. */

import { speakText } from "../common/platform.js";

export const PITCH_HZ = { start: 880, tick: 1320, end: 440 };

let audioContext: AudioContext | undefined;

export const sound = {
  isOn: true,

  /** Enable audio. Phones stay silent until this is called from a tap's handler. */
  unlock(): void {
    audioContext ??= new AudioContext();
    void audioContext.resume();
    this.speak(" ");
  },

  beep(pitchHz: number, durationS = 0.15): void {
    if (!audioContext || !this.isOn) return;
    void audioContext.resume();
    const [tone, volume] = [new OscillatorNode(audioContext, { frequency: pitchHz }), new GainNode(audioContext)];
    volume.gain
      .setValueAtTime(0.5, audioContext.currentTime)
      .exponentialRampToValueAtTime(0.01, audioContext.currentTime + durationS);
    tone.connect(volume).connect(audioContext.destination);
    tone.start();
    tone.stop(audioContext.currentTime + durationS);
  },

  /** Speak `text`. Errors are ignored, so that a phone with no voice still beeps. */
  speak(text: string): void {
    if (this.isOn) speakText(text).catch(() => undefined);
  },
};
