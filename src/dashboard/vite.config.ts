import { defineConfig } from 'vite';

export default defineConfig({
  // Relative addresses let the page work under any sub-path.
  base: './',
  // The Content-Security-Policy allows nothing inline.
  build: { assetsInlineLimit: 0, modulePreload: false },
});
