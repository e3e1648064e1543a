import { render } from 'preact';
import { App } from './components/app.tsx';
import { takeTurnsWithOtherWindows } from './state/windows.ts';

takeTurnsWithOtherWindows();
render(<App />, document.getElementById('app') as HTMLElement);
